import pytest

import memshard


def test_partial_updates_keep_the_rest_and_every_version(user):
    assert user.profile().version == 0
    user.update_profile(name="Ana", preferences={"tone": "brief", "units": "metric"})
    user.update_profile(time_zone="Europe/Lisbon", preferences={"tone": None})
    profile = user.update_profile(attributes={"account": 9007199254740993})

    assert (profile.version, profile.name, profile.time_zone) == (3, "Ana", "Europe/Lisbon")
    assert profile.preferences == {"units": "metric"}
    assert profile.attributes == {"account": 9007199254740993}
    assert [(p.version, p.preferences.get("tone")) for p in user.profile_versions(page_size=2)] == [
        (3, None),
        (2, None),
        (1, "brief"),
    ]
    assert user.recall("anything").profile == profile


def test_compare_and_set_loses_to_an_edit_but_not_to_the_compiler(user):
    seen = user.update_profile(name="Ana", if_version=0).version
    user.add_fact("works_at", "Harbor Labs")
    assert user.compile_profile().version > seen
    user.update_profile(summary="Likes boats.", if_version=seen)

    with pytest.raises(memshard.VersionConflictError):
        user.update_profile(summary="Lost update.", if_version=seen)
    assert user.profile().summary == "Likes boats."


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc/passwd", "Europe"])
def test_unknown_time_zone_is_refused(user, zone):
    with pytest.raises(memshard.InvalidArgumentError, match="IANA"):
        user.update_profile(time_zone=zone)
