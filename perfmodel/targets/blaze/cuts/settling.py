"""From the lengths that would balance the cube and the links, to whole blocks."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_down, round_up


class Cut:
    """`count` blocks of `long` rows, and a short block of whatever they leave. It starts uncut."""

    def __init__(self, rows: int, granule: int, most: int, cube_bound: bool) -> None:
        self.rows, self.granule, self.most, self.cube_bound = rows, granule, most, cube_bound
        self.long, self.count = rows, 1

    @property
    def rest(self) -> int:
        return self.rows - self.count * self.long

    @property
    def rounds(self) -> int:
        return self.count + (self.rest > 0)

    def blocks(self, long_first: bool) -> list[int]:
        self.count = min(self.count, self.rows // self.long)
        long, short = [self.long] * self.count, [self.rest] * (self.rest > 0)
        return long + short if long_first else short + long

    def begin(
        self, short: int, long: int, upward: bool = False, longest: int | None = None
    ) -> None:
        """Round the long block to granules, and see how many leave room for most of a short one."""
        long = min(max(long, short), self.rows - short)
        upward |= long % self.granule > self.granule * (0.5 if self.cube_bound else 0.75)
        long = max(round_down(long, self.granule) + upward * self.granule, 1)
        self.long = min(long, longest or self.rows)
        self.count = max((self.rows - int(0.75 * short)) // self.long, 1)

    def settle_slices(self, short: int, least: int, evens: bool, local_first: bool) -> None:
        """For the operators whose blocks are slices of shards. `evens` lets an awkward cut become
        one of short blocks, and `least` is the shortest that the last block should be."""
        spare = self.rest - short
        awkward = 2 * short >= self.long and not 0 <= spare < short
        if (
            awkward
            and self.count <= 2
            and (not self.cube_bound or (evens and short >= self.granule))
        ):
            self.long, self.count, awkward = short, max((self.rows - short) // short, 1), False
        rounds = self.count + 1
        if self.count == 1 and not local_first:
            self._share_rest(short)
            rounds, awkward = self.rounds, False
        if awkward and self.long <= short + spare:
            self.count += 1
            self._tidy()
            rounds = self.rounds
        if rounds > self.most:
            self._keep_to_most(evenly=self.rows % (self.most * self.granule) == 0)
            rounds = self.rounds
        if self.long > 1024:
            self.long = ceil_div(self.rows - round_up(self.rest, self.granule), self.count)
        else:
            self._level(max(self.granule, least), rounds)

    def settle_run(self, short: int, deep: bool, lopsided: bool) -> None:
        """For the older all-reduce. `deep`: K exceeds N. `lopsided`: one side is much longer."""
        granule = self.granule
        self._share_rest(short)
        if self.long < 2 * short and self.rows > 8 * self.long and self.cube_bound and deep:
            self._recut(round_down(max(2 * short, self.rows // 8), granule))
        if self.rounds > self.most:
            self._keep_to_most(evenly=False)
        if self.rest >= self.long + granule:
            self._recut(round_up(self.rows // self.rounds, granule))
        moved = self.count * granule
        if lopsided and max(self.long + granule, moved + 2 * granule) <= self.rest <= 2 * moved:
            self._recut(round_up(self.long + granule, granule))
        if not self.cube_bound and self.count == 1:
            aligned = round_up(self.rest, granule)
            if aligned <= 512 < self.long or self.rest % granule <= 16:
                self.long = self.rows - aligned

    def _tidy(self) -> None:
        """A sliver joins the last long block."""
        if 0 < self.rest < self.granule / 2 and self.count > 1:
            self.count -= 1

    def _recut(self, long: int) -> None:
        self.long = min(long, self.rows)
        self.count = self.rows // self.long
        self._tidy()

    def _share_rest(self, short: int) -> None:
        if self.rest > 2 * short:
            self.long += round_down((self.rest - short) // (self.count + 1), self.granule)
        self._tidy()

    def _keep_to_most(self, evenly: bool) -> None:
        if evenly:
            self.long, self.count = self.rows // self.most, self.most
        else:
            self._recut(round_up(self.rows // (self.most - 1), self.granule))

    def _level(self, least: int, rounds: int) -> None:
        """Bring a last block that is very short, or the longest of all, nearer to the others."""
        granule = self.granule
        too_short = 0 < self.rest < least < self.long / 2
        if too_short and self.rest + granule * self.count <= self.long:
            self.long -= granule
        if self.rest > self.long and self.rows // rounds > granule * rounds:
            self.long = round_up(self.rows // rounds, granule)
