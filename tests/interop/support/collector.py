"""An OTLP/HTTP receiver of traces, on a free loopback port.

Prints its URL, then each span as a line of JSON. It ends when its standard input does.
"""

import json
import sys
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

from google.protobuf.text_format import MessageToString
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

PROTOBUF = "application/x-protobuf"
printing = Lock()


def to_dict(attributes: Iterable[KeyValue]) -> dict[str, object]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


def describe(span: Span, resource: Resource) -> dict[str, object]:
    return {
        "name": span.name,
        "kind": Span.SpanKind.Name(span.kind),
        "trace": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "parent": span.parent_span_id.hex(),
        "status": Status.StatusCode.Name(span.status.code),
        "attributes": to_dict(span.attributes),
        "resource": to_dict(resource.attributes),
        "whole": MessageToString(span, as_one_line=True),
    }


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.path != "/v1/traces" or self.headers["content-type"] != PROTOBUF:
            self.send_error(400)
            return
        export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
        with printing:
            for batch in export.resource_spans:
                for scope in batch.scope_spans:
                    for span in scope.spans:
                        print(json.dumps(describe(span, batch.resource)), flush=True)
        self.send_response_only(200)
        self.send_header("content-type", PROTOBUF)
        self.send_header("content-length", "0")
        self.end_headers()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()
