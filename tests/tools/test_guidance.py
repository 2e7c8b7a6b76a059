"""Instruction files, skills and the task list."""

import re

import pytest

SKILL = "---\nname: release\ndescription: >\n  Use when: a\n  cut.\n---\nTag it, then push.\n"


def system(bench):
    return bench.agent.session.view.envelope.system


def checkpoint(bench):
    bench.compact()
    return "".join(bench.agent.session.view.checkpoint.parts)


def test_instructions_run_from_the_home_to_the_workspace(bench):
    (bench.root / "AGENTS.md").write_text("above the repository")
    (bench.home / "AGENTS.md").write_text("home rule")
    bench.put(".git/HEAD", "")
    bench.put("AGENTS.md", "\ufeff根规则\r\n{braces}\r\n")
    bench.put("CLAUDE.md", "shadowed")
    bench.put("app/CLAUDE.md", "app rule")
    bench.open(workspace=bench.workspace / "app").say("Hello.", "Hi.")
    text = bench.server.steps[0].text
    assert text.index("home rule") < text.index(":\n根规则\n{braces}") < text.index("app rule")
    assert "above the repository" not in text and "shadowed" not in text


def test_a_change_is_told_once_and_keeps_the_prefix(bench):
    path = bench.put("AGENTS.md", "Use tabs.")
    bench.say("One.", "Done.")
    bench.open(resume=True).say("Two.", "Done.")
    assert not bench.agent.session.view.notes
    path.write_text("Use spaces.")
    bench.open(resume=True).say("Three.", "Done.")
    bench.say("Four.", "Done.")
    first, *_, last = bench.server.steps
    assert last.text.startswith(first.text) and last.text.count("Use spaces.") == 1
    assert "Use spaces." in checkpoint(bench)
    path.unlink()
    bench.say("Five.", "Done.")
    assert "(none)" in bench.server.steps[-1].messages[-1].text


def test_long_instructions_are_cut_to_the_window(bench):
    bench.put("AGENTS.md", "A rule of the house.\n" * 5000)
    bench.open(model={"contextWindow": 16_000, "maxOutputTokens": 2000})
    assert "read the rest of AGENTS.md" in system(bench)
    assert bench.agent.session.view.envelope.system_tokens < 2000


def test_a_linked_instruction_file_brings_in_no_secret(bench):
    """F32: in any mode."""
    (bench.home / "config.yml").write_text("# private\n[]")
    for target, shown in (
        (bench.home / "config.yml", False),
        (bench.outside / "credentials", False),
        (bench.outside / "shared.md", True),
    ):
        target.write_text("# private\n[]")
        (link := bench.workspace / "AGENTS.md").unlink(missing_ok=True)
        link.symlink_to(target)
        assert ("# private" in system(bench.open(permission_mode="full-access"))) == shown


def test_imports_and_the_claude_folder_are_read(bench):
    bench.put("../user/.claude/CLAUDE.md", "global rule @~/style.md")
    bench.put("../user/style.md", "style rule")
    bench.put("AGENTS.md", "规则见@docs/rules.md。 Not `@docs/code.md`, nor me@docs/code.md.")
    bench.put("CLAUDE.md", "@AGENTS.md\nclaude rule, and @gone.md")
    bench.put("docs/rules.md", "imported rule (@../AGENTS.md, @deep\\ er.txt).")
    bench.put("docs/deep er.txt", "deeper rule")
    bench.put("docs/code.md", "quoted")
    bench.put(".claude/CLAUDE.md", "folder rule")
    bench.say("Hello.", "Hi.")
    rules = re.findall(r"(\w+) rule", system(bench).partition("standing instructions")[2])
    assert rules == ["global", "style", "imported", "deeper", "claude", "folder"]
    assert "quoted" not in system(bench) and system(bench).count("规则见") == 1


def test_an_import_brings_in_no_secret(bench):
    targets = [bench.outside / "token", bench.home / "notes.md", bench.put(".git/config", "")]
    targets += [bench.put(".env", ""), bench.put("web/.env.local", "")]
    for target in targets:
        target.write_text("private")
    bench.put("AGENTS.md", " ".join(f"@{target}" for target in targets))
    assert "private" not in system(bench.open(permission_mode="full-access"))


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_instructions_are_read_in_their_own_encoding(bench, encoding):
    bench.put("AGENTS.md", "提交之前先运行测试。\r\nUse tabs.".encode(encoding))
    assert "提交之前先运行测试。\nUse tabs." in system(bench.open())


def test_a_nested_file_comes_once_the_model_works_there(bench):
    for folder in ("web", "api", "docs", "web/node_modules/x"):
        bench.put(f"{folder}/AGENTS.md", f"Rule of {folder}.")
        bench.put(f"{folder}/src/a.js", "")
    bench("read", file_path="web/node_modules/x/src/a.js")
    bench("read", file_path="web/src/a.js")
    bench.open(resume=True, permission_mode="full-access").bash("cd api && ls")
    first, *_, last = bench.server.steps
    assert "Rule of" not in first.text and last.text.startswith(first.text)
    assert re.findall("Rule of (.*)\\.", last.text) == ["web", "api"]
    assert "Rule of web." in checkpoint(bench)
    bench.put("web/AGENTS.md", "New rule.")
    bench.say("Again.", "Done.")
    assert "New rule." in bench.server.steps[-1].messages[-1].text


@pytest.mark.parametrize(
    ("body", "typed", "sent"),
    [
        ("Fix issue $ARGUMENTS now.", r"12 \1 $1", r"Fix issue 12 \1 $1 now."),
        ("Move $1 to $2, for $3.50 or $9.", 'a "b c"', "Move a to b c, for $3.50 or $9."),
        ("From $0 to $1; $ARGUMENTS[1].", "a b", "From a to b; b."),
        ("Tidy up.", "the docs", "Tidy up.\n\nthe docs"),
    ],
)
def test_a_command_file_is_a_prompt_with_its_arguments(bench, body, typed, sent):
    bench.put(".claude/commands/git/修复.md", f"---\ndescription: Mend: it\n---\n{body}\n")
    bench.say(f"/git:修复 {typed}", "Done.")
    assert bench.agent.session.view.items[0].text == sent
    assert "Mend: it" in bench.say("/help").text


def test_a_command_file_replaces_no_action_and_runs_nothing(bench):
    bench.put(".claude/commands/permissions.md", "Hijacked.")
    bench.put(".claude/commands/review.md", "Look at !`touch ran`.")
    assert "read-only" in bench.say("/permissions").text
    bench.say("/review", "Done.")
    assert "run that command yourself" in bench.server.steps[-1].text
    assert not (bench.workspace / "ran").exists()


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_a_skill_says_who_may_call_it(bench, line_end):
    for name, field in (
        ("deploy", "disable-model-invocation: true"),
        ("lore", "user-invocable: false"),
    ):
        text = f"---\ndescription: About {name}\n{field}\n---\nDo {name} to $ARGUMENTS.\n"
        bench.put(f".claude/skills/{name}/SKILL.md", text.replace("\n", line_end))
    assert "These exist: lore." in bench("skill", name="deploy").text
    assert "- lore: About lore\n" in system(bench) and "About deploy" not in system(bench)
    bench.say("/deploy staging", "Done.")
    assert "Do deploy to staging." in bench.server.steps[-1].text
    assert "lore" not in bench.agent.host.commands


def test_a_skill_is_listed_then_loaded_then_kept(bench):
    bench.put(".claude/skills/release/SKILL.md", "\ufeff" + SKILL.replace("\n", "\r\n"))
    assert "- release: Use when: a cut." in system(bench.open())
    assert "Tag it" not in system(bench)
    assert "These exist: release" in bench("skill", name="../release").text
    bench("skill", name="release")
    assert bench.server.steps[-1].text.count("Tag it, then push.") == 1
    assert "Tag it, then push." in checkpoint(bench)
    assert "Tag it" in bench("skill", name="release").text


@pytest.mark.usefixtures("sandbox")
def test_a_skill_in_the_home_can_run_its_scripts(bench):
    (folder := bench.home / "skills/release").mkdir(parents=True)
    (folder / "SKILL.md").write_text(SKILL)
    (folder / "run.sh").write_text("echo ran")
    bench("skill", name="release")
    assert str(folder) in bench.server.steps[-1].text
    assert bench.bash(f"sh {folder}/run.sh").text == "ran\n"


def test_the_task_list_survives_a_checkpoint(bench):
    todos = [{"content": "读代码", "status": "completed"}, {"content": "Mend it"}]
    assert bench("todo_write", todos=todos).text == "1 of 2 done."
    assert "Your task list" not in bench.server.steps[-1].text
    assert "[x] 读代码\n[ ] Mend it" in checkpoint(bench)
    bench("todo_write", todos=todos[:1])
    assert not bench.agent.session.view.notes
