import unittest

from billing import total


class TotalTest(unittest.TestCase):
    def test_half_a_cent_rounds_up(self):
        assert total(["2.675"]) == "2.68", f"{total(['2.675'])} is not 2.68"
