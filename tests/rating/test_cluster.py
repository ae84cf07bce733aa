import subprocess
import sys

# torch's limit is cut from 30 minutes to 1 second, and the first process works for longer.
SCRIPT = """
import os, socket, sys, time
from datetime import timedelta
from torch.distributed import distributed_c10d
from recsys.compute import cluster

distributed_c10d.default_pg_timeout = timedelta(seconds=1)
with socket.create_server(("127.0.0.1", 0)) as unused:
    port = unused.getsockname()[1]
child = os.fork()
rank = "0" if child else "1"
os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", TORCHELASTIC_RUN_ID="test")
os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
with cluster.joined("cpu"):
    print(cluster.from_first(lambda: time.sleep(2) or "lists"))
"""


def test_the_others_wait_for_as_long_as_the_first_process_works():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120)
    assert run.stdout.count("lists") == 2, run.stderr
