"""`/diff`, `/undo` and `/rewind` on a pseudo-terminal."""

from scripted import Say, call


def after(screen, command, wanted):
    screen.idle()
    screen.send(command)
    screen.until(lambda: wanted in screen.text.rpartition(f"› {command}\n")[2])


def test_a_turn_is_shown_undone_and_picked_from_a_list(lowtide, server, terminal):
    (path := lowtide.workspace / "tide.py").write_text("period = 12.24\n")
    server.script(Say(calls=[call("bash", command="sed -i s/24/42/ tide.py")]), "Mended.")
    server.script(Say(calls=[call("write", file_path="notes.md", content="潮\n")]), "Noted.")
    screen = terminal("mend it", "--permission-mode", "full-access")
    screen.expect("Mended.\n\n≈ Changed 1 file (+1 −1): tide.py")
    after(screen, "/diff", "  tide.py\n     1 - period = 12.24\n     1 + period = 12.42")
    assert "@@" not in screen.text
    after(screen, "note it", "notes.md")
    screen.expect("Noted.\n\n≈ Changed")
    after(screen, "/undo", "Back to before “note it”")
    assert not (lowtide.workspace / "notes.md").exists()
    after(screen, "/redo", "as it was before the undo")

    after(screen, "/rewind", "❯ note it")
    screen.send("mend")
    screen.expect("What should go back?\n")
    screen.type("\r")
    screen.expect("/redo takes this back.\n\n› mend it\n")
    assert path.read_text() == "period = 12.24\n"
    screen.send(", with care")
    screen.expect("Done.")
    assert "mend it, with care" in server.steps[-1].text and "Mended" not in server.steps[-1].text
