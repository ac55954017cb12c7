"""A real Slurm on this machine's loopback, and a stand-in for PBS that prints what its manual describes."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support import require, wait_for

DAEMONS = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])


class Slurm:
    """One node of eight cores. Commands reach it with `environment`."""

    def __init__(self):
        require(all(shutil.which(name, path=DAEMONS) for name in ("munged", "slurmd")), "Slurm is not installed")
        # The daemons listen on the address of the host's name.
        address = socket.gethostbyname(socket.gethostname())
        require(address.startswith("127."), "this host's name does not lead to loopback")
        self.folder = folder = Path(tempfile.mkdtemp(prefix="slurm"))  # a socket's path has to be short
        self.host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        self._daemons = {}
        with socket.create_server((address, 0)) as first, socket.create_server((address, 0)) as second:
            ports = first.getsockname()[1], second.getsockname()[1]
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": f"{self.host}({address})",
            "SlurmctldPort": ports[0],
            "SlurmdPort": ports[1],
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "SlurmUser": user,
            "SlurmdUser": user,
            "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",  # a requeued job waits this long
            **{
                key: folder / key
                for key in ("StateSaveLocation", "SlurmdSpoolDir", "SlurmctldPidFile", "SlurmdPidFile")
            },
            "ProctrackType": "proctrack/linuxproc",
            "TaskPlugin": "task/none",
            "MpiDefault": "none",
            "MailProg": "/bin/true",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU",
            "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,sched_min_interval=0",
            "SlurmdParameters": "config_overrides",
            "ReturnToService": 2,
            "KillWait": 5,
            "MessageTimeout": 4,
            "NodeName": f"{self.host} NodeAddr={address} CPUs=8 RealMemory=16000",
            "PartitionName": "debug Nodes=ALL Default=YES",
        }
        (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # unused, but slurmd fails to guess it
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        self._start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists)
        self.start_controller()
        self._start("slurmd", "-D", "-N", self.host)
        wait_for(lambda: self.ask("sinfo", "-h", "-o", "%T") == ["idle"], 60)

    def start_controller(self):
        self._start("slurmctld", "-D")

    def stop_controller(self):
        self._stop("slurmctld")

    def ask(self, *command):
        """The lines that one of Slurm's commands prints."""
        done = subprocess.run(command, env=os.environ | self.environment, capture_output=True, text=True)
        return done.stdout.splitlines()

    def close(self):
        self.ask("scancel", "--me")
        try:
            wait_for(lambda: not self.ask("squeue", "-h"), 60)
        finally:
            for name in reversed(list(self._daemons)):
                self._stop(name)
        shutil.rmtree(self.folder)

    def _start(self, name, *arguments):
        with (self.folder / f"{name}.log").open("a") as log:
            command = [shutil.which(name, path=DAEMONS), *arguments]
            self._daemons[name] = subprocess.Popen(command, env=os.environ | self.environment, stdout=log, stderr=log)

    def _stop(self, name):
        daemon = self._daemons.pop(name)
        daemon.terminate()
        daemon.wait()


PBS = r"""
import fcntl, os, signal, subprocess, sys
from pathlib import Path

spool, program, words = Path(__file__).parent, Path(__file__).name, sys.argv[1:]


def running(job):
    with job.open() as file:
        try:
            return fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True


if program == "qsub":
    script, given = sys.stdin.read(), dict(zip(words, words[1:]))
    number, last = 100 + len(list(spool.glob("*.job"))), int(given.get("-J", "0-0").partition("-")[2])
    if "-J" in given and not last:
        sys.exit("qsub: illegal -J value")
    for index in range(last + 1):
        id = f"{number}[{index}]" if last else str(number)
        variables = {"PBS_JOBID": f"{id}.server", **({"PBS_ARRAY_INDEX": str(index)} if last else {})}
        with (spool / f"{id}.job").open("w") as job:
            fcntl.flock(job, fcntl.LOCK_EX)
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            options = dict(env=os.environ | variables, pass_fds=[job.fileno()], start_new_session=True)
            job.write(f"{given['-N']} {subprocess.Popen(['sh', '-c', script], **quiet, **options).pid}")
    print(f"{number}[].server" if last else f"{number}.server")
elif program == "qstat":
    print("Job ID Username Queue Jobname SessID NDS TSK Memory Time S Time")
    for job in spool.glob("*.job"):
        name, pid = job.read_text().split()
        if (state := "R" if running(job) else "X" if "[" in job.name else None):
            print(f"{job.stem + '.server':30} {words[-1]:15} {'workq':15} {name:15} {pid} 1 1 -- 01:00 {state} 0:00")
else:
    for id in words:
        os.kill(int((spool / f"{id}.job").read_text().split()[1]), signal.SIGTERM)
"""


def install_pbs(folder):
    """Returns a PATH on which qsub, qstat and qdel are the stand-in's."""
    for program in ("qsub", "qstat", "qdel"):
        (folder / program).write_text(f"#!{sys.executable} -S\n{PBS}")
        (folder / program).chmod(0o755)
    return os.pathsep.join([str(folder), os.environ["PATH"]])
