"""The `flow` schema: one row per connection, as in Zeek's conn.log."""

import numpy as np
import pyarrow as pa

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array
from nidsmon.flows.addresses import address_column
from nidsmon.flows.flow import State
from nidsmon.flows.packets import DST, PROTOCOL_NAMES, SRC
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.ends import in_seconds
from nidsmon.schemas.extractor import Extractor, Step, named, reports_among

_PROTOCOLS, _PROTOCOL_CODES = np.unique(
    [PROTOCOL_NAMES.get(number, str(number)) for number in range(256)], return_inverse=True
)


def flow_table(flows: Array) -> pa.Table:
    columns = {
        "start": in_seconds(flows["start"]),
        "duration": (flows["last"] - flows["start"]) / SECOND,
        "protocol": named(_PROTOCOL_CODES[flows["protocol"]], _PROTOCOLS.tolist()),
        "state": named(flows["state"], [state.name for state in State]),
    }
    for side, prefix in ((SRC, "src"), (DST, "dst")):
        columns[f"{prefix}_ip"] = address_column(flows, side)
        for name in ("port", "packets", "bytes", "ip_bytes"):
            columns[f"{prefix}_{name}"] = flows[name][:, side].astype(np.int64)
    return pa.table({name: columns[name] for name in SchemaExtractor.schema.columns})


class SchemaExtractor(Extractor):
    schema = load_schema("flow")

    def build(self, step: Step) -> tuple[Array, Array]:
        reports = reports_among(step.events)
        return reports, reports

    def table(self, rows: Array) -> pa.Table:
        return flow_table(rows)
