import os


def test_prune_deletes_files_only_when_asked(machine):
    backup = machine.home / "backups" / ("a" * 64)
    backup.parent.mkdir(parents=True)
    backup.touch()
    os.utime(backup, (0, 0))
    machine.json("store", "prune", "--older-than", "1")
    assert backup.exists()
    assert machine.json("store", "prune", "--older-than", "1", "--files")["backups"] == 1
    assert not backup.exists()
