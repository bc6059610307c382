"""What a user would otherwise put together: a flow meter's numbers, through the thesis's plain layers.

It has no windows, no provisional records and no alerts, and its weights are random: only its time means anything.

python -m benchmarks.assembled argus|nfstream CAPTURE
"""

import subprocess
import sys

import pandas as pd
import torch
from nfstream import NFStreamer

from benchmarks.plain import PlainCnvae
from nidsmon.networks.cnvae import Cnvae

INPUTS, BATCH = 122, 256


def argus_flows(capture: str) -> pd.DataFrame:
    subprocess.run(["argus", "-X", "-S", "3600", "-r", capture, "-w", "flows.argus"], check=True)
    command = ["ra", "-X", "-L", "0", "-c", ",", "-r", "flows.argus", "-s", "dur,spkts,dpkts,sbytes,dbytes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ra:
        assert ra.stdout
        return pd.read_csv(ra.stdout)


def nfstream_flows(capture: str) -> pd.DataFrame:
    flows = NFStreamer(source=capture, n_dissections=0, decode_tunnels=False)
    return pd.DataFrame(
        (
            flow.bidirectional_duration_ms,
            flow.src2dst_packets,
            flow.dst2src_packets,
            flow.src2dst_bytes,
            flow.dst2src_bytes,
        )
        for flow in flows
    )


@torch.inference_mode()
def main() -> None:
    meter, capture = sys.argv[1:]
    flows = {"argus": argus_flows, "nfstream": nfstream_flows}[meter](capture)
    numbers, plain = torch.tensor(flows.to_numpy("float32")).log1p(), PlainCnvae(Cnvae(INPUTS))
    blocks = (torch.nn.functional.pad(block, (0, INPUTS - block.shape[1])) for block in numbers.split(BATCH))
    print(len(torch.cat([(plain(block) - block).square().sum(1) for block in blocks])))


if __name__ == "__main__":
    main()
