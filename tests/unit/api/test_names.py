from elbowroom.api.names import profile_name


def test_jobs_that_read_alike_get_different_valid_profile_names():
    names = {profile_name(job) for job in ("a/b", "a-b", "a.b", "日本", "x" * 200, "x" * 201)}
    assert len(names) == 6
    assert all(len(name) <= 63 and name.replace("-", "").isalnum() and name.isascii() for name in names)
