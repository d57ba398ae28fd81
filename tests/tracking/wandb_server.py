"""A stand-in for wandb's server, on loopback: what the real client needs to store runs and views."""

import gzip
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = "researcher"


@dataclass
class StoredRun:
    fields: dict = field(default_factory=dict)
    history: list = field(default_factory=list)  # every line received, so a duplicate would show
    summary: dict = field(default_factory=dict)
    state: str = "running"

    @property
    def config(self):
        return {key: entry["value"] for key, entry in json.loads(self.fields["config"]).items()}


class Refusal(Exception):
    """An HTTP status and the server's words."""


class Server(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.views, self.requests = {}, {}, []
        self.answering = threading.Event()
        self.answering.set()
        self.refusal = None  # an HTTP status for every request
        self.stream_refusal = None  # the same, for runs' data alone
        self.refused = {}  # by a run's id, the status and the words with which it cannot be opened
        self.refused_data = set()  # the ids of runs that can be opened, but take no rows
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients are killed in mid-request."""

    def delete(self, uid, status=409):
        """As in the browser. The id is never taken again: some servers say so with 409, and some with 410."""
        del self.runs[uid]
        self.refused[uid] = (status, f"run {uid} was previously created and deleted; try a new run id")

    def stream(self, uid, body):
        if uid not in self.runs:
            raise Refusal(404, "run not found")
        if uid in self.refused_data:
            raise Refusal(400, "invalid data")
        run = self.runs[uid]
        files = body.get("files", {})
        run.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run.summary = json.loads(line)
        if body.get("preempting"):
            run.state = "preempted"
        if body.get("complete") and run.state != "preempted":
            run.state = "failed" if body["exitcode"] else "finished"
        return {"exitcode": None, "limits": {}}

    def query(self, text, variables):
        if "upsertBucket" in text:
            return {"upsertBucket": self.upsert_run(variables)}
        if "upsertView" in text:
            uid = variables.get("id") or f"view{len(self.requests)}"
            self.views[uid] = variables
            return {"upsertView": {"view": {"id": uid, "name": variables["name"]}, "inserted": True}}
        if "allViews" in text:
            found = [
                {"node": {"id": uid, "displayName": view["displayName"], "spec": view["spec"]}}
                for uid, view in self.views.items()
                if view["name"] == variables["viewName"]
            ]
            return {"project": {"allViews": {"edges": found}}}
        if "historyTail" in text:
            return {"model": {"id": "project", "name": variables["project"], "bucket": self.tail(variables)}}
        if "createRunFiles" in text:
            return {"createRunFiles": {"runID": "run", "uploadHeaders": [], "files": []}}
        if "viewer" in text:
            viewer = {"id": "user", "entity": ENTITY, "username": ENTITY, "name": ENTITY, "flags": "{}"}
            return {"viewer": {**viewer, "teams": {"edges": []}}}
        return {}

    def upsert_run(self, variables):
        uid = variables.get("name") or variables["id"]
        if uid in self.refused:
            raise Refusal(*self.refused[uid])
        run = self.runs.setdefault(uid, StoredRun())
        if variables.get("groupName"):  # `init` sends it, and a later change of config does not
            run.state = "running"
        run.fields.update({key: value for key, value in variables.items() if value is not None})
        entity = {"id": "entity", "name": run.fields.get("entity") or ENTITY}
        bucket = {
            "id": uid,
            "name": uid,
            "displayName": run.fields.get("displayName"),
            "config": run.fields.get("config"),
            "historyLineCount": len(run.history),
            "project": {"id": "project", "name": run.fields["project"], "entity": entity},
        }
        return {"bucket": bucket, "inserted": True}

    def tail(self, variables):
        if not (run := self.runs.get(variables["name"])):
            return None
        return {
            "id": variables["name"],
            "name": variables["name"],
            "config": run.fields.get("config"),
            "wandbConfig": json.dumps({"t": 1}),
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.history),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "tags": run.fields.get("tags", []),
            "notes": run.fields.get("notes"),
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        server.requests.append((self.path, body))
        if not server.answering.is_set():
            server.answering.wait()
            return
        try:
            self.answer(server, body)
        except Refusal as refusal:
            self.reply(refusal.args[0], {"errors": [{"message": refusal.args[1]}]})

    def answer(self, server, body):
        stream = re.fullmatch(r"/files/.*/([^/]+)/file_stream", self.path)
        if status := server.refusal or (stream and server.stream_refusal):
            self.reply(status, {"errors": [{"message": "permission denied"}]})
        elif stream:
            self.reply(200, server.stream(stream[1], json.loads(body)))
        elif self.path == "/graphql":
            request = json.loads(body)
            self.reply(200, {"data": server.query(request["query"], request.get("variables") or {})})
        else:
            self.reply(404, {})

    def reply(self, status, answer):
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
