"""Made-up rounds, and just enough of a terminal to see what a user would."""

import io
import re
import unicodedata

from specdec_cli.decoding._records import Guess, Rejection, Round


class Script:
    """Builds consecutive rounds from words; each takes half a second."""

    def __init__(self, first="The"):
        self.words = []
        self.rounds = []
        self.add(own=first)

    def label(self, token):
        return self.words[token]

    def _token(self, word):
        self.words.append(word)
        return len(self.words) - 1

    def add(self, kept=(), wrong=(), own=None, *, source="draft", given_up=(), finish=None):
        guesses = tuple(Guess(self._token(word), source, 0.5) for word in (*kept, *wrong))
        tokens = tuple(guess.token for guess in guesses[: len(kept)])
        if own is not None:
            tokens += (self._token(own),)
        last = self.rounds[-1] if self.rounds else None
        self.rounds.append(
            Round(
                index=len(self.rounds),
                position=last.position + len(last.tokens) if last else 10,
                tokens=tokens,
                texts=tuple(map(self.label, tokens)),
                guesses=guesses,
                accepted=len(kept),
                rejection=Rejection(guesses[len(kept)], tokens[-1], 0.125, 0.75) if wrong else None,
                given_up=given_up,
                draft_seconds=0.125,
                verify_seconds=0.25,
                elapsed=0.5 * (len(self.rounds) + 1),
                finish_reason=finish,
            )
        )
        return self


def capital():
    return (
        Script()
        .add([" capital", " of"], [" France", " is"], " Japan")
        .add([" is"], [], " Tokyo", source="lookup")
        .add(own=".", finish="eos")
    )


class Terminal(io.StringIO):
    """Keeps what is written, and plays it back. Any sequence that it does not know fails."""

    _PIECES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b.|.", re.DOTALL)

    def __init__(self, descriptor, columns=60, rows=10):
        super().__init__()
        self._descriptor, self.columns, self.rows = descriptor, columns, rows

    def isatty(self):
        return True

    def fileno(self):
        return self._descriptor

    def lines(self):
        """The scrollback and the screen, without blank lines at the end."""
        cells = [{}]
        top = row = column = 0
        saved = None
        for piece in self._PIECES.findall(self.getvalue()):
            if piece.startswith("\x1b") and piece[-1] in "mhl":
                continue
            if piece.startswith("\x1b"):
                column = min(column, self.columns - 1)  # A wrap that was due is forgotten.
            if piece in ("\n", "\x1bD"):
                row, column = row + 1, 0 if piece == "\n" else column
            elif piece == "\r":
                column = 0
            elif piece == "\t":
                column = max(column, min(column + 8 - column % 8, self.columns - 1))
            elif piece == "\x1b7":
                saved = (row - top, column)
            elif piece == "\x1b8":
                row, column = top + saved[0], saved[1]
            elif piece == "\x1b[2K":
                cells[row] = {}
            elif piece == "\x1b[J":
                cells[row:] = [{at: cell for at, cell in cells[row].items() if at < column}]
            elif up := re.fullmatch(r"\x1b\[(\d+)A", piece):
                row = max(top, row - int(up[1]))
            else:
                assert unicodedata.category(piece) != "Cc", f"the terminal got {piece!r}"
                width = 2 if unicodedata.east_asian_width(piece) == "W" else 1
                if column + width > self.columns:
                    row, column = row + 1, 0
                cells += [{} for _ in range(row + 1 - len(cells))]
                cells[row].update({column + 1: ""} if width == 2 else {})
                cells[row][column] = piece
                column += width
            cells += [{} for _ in range(row + 1 - len(cells))]
            top = max(top, row - self.rows + 1)
        rows = ("".join(line.get(at, " ") for at in range(self.columns)).rstrip() for line in cells)
        return "\n".join(rows).rstrip().splitlines()
