import re
import subprocess
import sys


def test_the_example_in_the_docs_runs(repository, tmp_path):
    example = re.search(r"```python\n(.*?)```", (repository / "docs" / "api.md").read_text(), re.DOTALL)[1]
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True).splitlines()
    source_eer, nagle_eer = map(float, printed[-3:-1])
    assert 0 < source_eer < nagle_eer < 0.5
    assert printed[-1].startswith("a board is at 127.0.0.1:")


def test_the_sweep_and_the_profile_in_the_docs_run(ksreplay, repository, tmp_path):
    for page, name in (("runs", "mobile.toml"), ("links", "commuter.toml")):
        text = (repository / "docs" / f"{page}.md").read_text()
        (tmp_path / name).write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1])
    assert "8 runs" in ksreplay("sweep", "mobile.toml", cwd=tmp_path).stdout
    assert (tmp_path / "runs" / "mobile" / "udp_4g_seed1" / "timings.csv").is_file()
    done = ksreplay("send", "--proto", "tcp", "--link", "commuter.toml", "--rows", 20, cwd=tmp_path)
    assert "link commuter" in done.stdout
