import unittest

from textstats import most_common, words


class TextStatsTest(unittest.TestCase):
    def test_punctuation_is_dropped(self):
        self.assertEqual(words("Don't panic, Привет!"), ["don't", "panic", "привет"])

    def test_case_does_not_count(self):
        self.assertEqual(most_common("The cat and the hat", 1), [("the", 2)])

    def test_empty_text(self):
        self.assertEqual(most_common("", 3), [])
