from memshard.testing import Server


def test_a_start_removes_the_sockets_of_killed_servers_and_no_others(tmp_path_factory):
    # Short enough for the shards' sockets.
    temporary = tmp_path_factory.mktemp("s")
    env = {"TMPDIR": str(temporary)}
    with Server(env=env) as bystander:
        [in_use] = temporary.iterdir()
        precious = tmp_path_factory.mktemp("linked") / "precious"
        precious.touch()
        link = in_use.with_suffix(".link")
        link.symlink_to(precious.parent)
        with Server(env=env) as server:
            server.kill()
            [abandoned] = set(temporary.iterdir()) - {in_use, link}
            server.start()
            assert not abandoned.exists()
        assert set(temporary.iterdir()) == {in_use, link} and precious.exists()
        with bystander.client() as client:
            client.user("ana").remember("Still here.", learn="off")
