"""Instruction files, skills and the task list."""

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
