"""Writes to an allowed folder are real, and nothing that crosses its edge carries that along."""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_writes_go_through_and_are_not_listed(any_kernel):
    (any_kernel.allowed / "old").write_text("old")
    run = any_kernel.shell('cd "$1"; mkdir a; echo x > a/b; mv a c; rm old', any_kernel.allowed)
    assert contents(any_kernel.allowed) == {"c/b": "x\n"}
    assert run.changes == {}


def test_symlinks_count_where_they_lead(any_kernel):
    (any_kernel.allowed / "out").symlink_to(any_kernel.project)
    run = any_kernel.shell(
        'ln -s "$1" in; echo real > in/file; echo fake > "$1/out/best.pt"; cat best.pt',
        any_kernel.allowed,
    )
    assert run.stdout == "fake\n"
    assert (any_kernel.allowed / "file").read_text() == "real\n"


def test_renames_into_the_folder(any_kernel):
    run = any_kernel.python(
        """
        Path("runs/checkpoint-2/new").write_text("new")
        os.remove("runs/checkpoint-2/model.bin")
        os.rename("runs/checkpoint-2", f"{sys.argv[1]}/moved")
        os.rename("best.pt", f"{sys.argv[1]}/best.pt")
        Path(sys.argv[1], "best.pt").write_text("changed")
        """,
        any_kernel.allowed,
    )
    assert contents(any_kernel.allowed) == {
        "best.pt": "changed",
        "moved/new": "new",
        "moved/state/optimizer.bin": "moments",
    }
    assert run.changes == {"best.pt": "deleted", "runs/checkpoint-2": "deleted"}


def test_renames_out_of_the_folder(any_kernel):
    run = any_kernel.python(
        """
        stage = Path(sys.argv[1], "stage")
        stage.mkdir()
        (stage / "weights").write_text("fake")
        (stage / "log").write_text("")
        os.replace(stage / "weights", "best.pt")
        shutil.rmtree("logs")
        os.rename(stage, "logs")
        print(Path("best.pt").read_text(), os.listdir("logs"))
        """,
        any_kernel.allowed,
    )
    assert run.stdout == "fake ['log']\n"
    assert contents(any_kernel.allowed) == {}


def test_a_hard_link_does_not_reach_the_real_file(any_kernel):
    any_kernel.shell('ln best.pt "$1/link"; echo fake > "$1/link"', any_kernel.allowed)
    assert contents(any_kernel.allowed) == {"link": "fake\n"}


def test_the_folder_stays_allowed_when_it_is_made_again(any_kernel):
    (any_kernel.allowed / "old").write_text("old")
    script = 'rm -r "$1"; test ! -e "$1"; mkdir "$1"; echo x > "$1/new"'
    any_kernel.shell(script, any_kernel.allowed)
    assert contents(any_kernel.allowed) == {"new": "x\n"}


def test_a_neighbour_with_a_longer_name_is_not_allowed(workspace):
    workspace.allowed = workspace.home / "proj"
    workspace.allowed.mkdir()
    assert workspace.shell("rm best.pt").changes == {"best.pt": "deleted"}


def test_clearing_the_folder_around_the_view_does_not_lead_elsewhere(any_kernel):
    temporary = any_kernel.root / "temporary"
    any_kernel.view = temporary / "view"
    script = 'touch made; find "$1"; rm -r "$1" || echo busy; ls made best.pt'
    run = any_kernel.shell(script, temporary)
    assert run.stdout.split() == [str(temporary), str(any_kernel.view), "busy", "best.pt", "made"]
