"""Drives the stand-in with the official SDK, through every call that tenon makes."""

from e2b import AuthenticationException, CommandExitException, Sandbox

sandbox = Sandbox.create(timeout=60, allow_internet_access=False, http_version="1.1")
sandbox.set_timeout(120)
assert sandbox.is_running()

try:
    sandbox.commands.run('echo "$WORD"; echo err >&2; exit 3', envs={"WORD": "語"})
    raise AssertionError("the command should have failed")
except CommandExitException as result:
    assert (result.stdout, result.stderr, result.exit_code) == ("語\n", "err\n", 3)

cat = sandbox.commands.run("cat", background=True, stdin=True)
sandbox.commands.send_stdin(cat.pid, "typed")
sandbox.commands.close_stdin(cat.pid)
assert cat.wait().stdout == "typed"
assert not sandbox.commands.kill(cat.pid)
assert sandbox.commands.run("exec sleep 100", background=True).kill()

assert sandbox.kill()
assert not sandbox.is_running()
assert not sandbox.kill()

try:
    Sandbox.create(api_key="e2b_" + "f" * 40, http_version="1.1")
    raise AssertionError("a wrong key should have been refused")
except AuthenticationException:
    pass
