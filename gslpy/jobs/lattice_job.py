"""A job that decodes words, whose shards are lattice files."""

from collections.abc import Sequence
from pathlib import Path

from gslpy.io.lattices import LatticeFolder, is_by_job
from gslpy.io.text import read_utt2spk
from gslpy.jobs.job import Job


class LatticeJob(Job):
    """Its `output` is the `text` in a decoding's folder, and beside that lie a lat.JOB.gz for each shard."""

    @property
    def out(self) -> Path:
        return self.output.parent

    @property
    def outputs(self) -> list[Path]:
        return [path.absolute() for path in LatticeFolder(self.out).files(self.arguments.get("shard"))]

    def gather(self, shards: Sequence[Job]) -> None:
        by_job = is_by_job(self.arguments["posteriors"])
        LatticeFolder(self.out).gather(len(shards), read_utt2spk(self.arguments["utt2spk"]) if by_job else ())
