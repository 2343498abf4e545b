"""A stand-in for the W&B server on loopback, which records what the real client sends it."""

import base64
import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

KEY = "0123456789" * 4
ENTITY = "team"


class Run:
    def __init__(self):
        self.fields, self.config, self.summary = {}, {}, {}
        self.history, self.files = [], {}
        self.exit_code = None

    def curve(self, key, axis):
        return {row[axis]: row[key] for row in self.history if key in row}

    def model(self):
        return {
            name.removeprefix("model/"): data
            for name, data in self.files.items()
            if name.startswith("model/")
        }

    def axis_of(self, key):
        """The client sends metrics as protobuf fields by number: 1 name, 2 glob, 5 axis index."""
        metrics = self.config["_wandb"]["m"]
        own = next(m for m in metrics if key in (m.get("1"), m.get("2")))
        return metrics[own["5"] - 1]["1"]


class StandIn(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = defaultdict(Run)
        self.artifacts, self.views, self.sweeps = {}, [], []
        self.agent_commands, self.unknown = [], []
        self.received = []
        """The address and the body of every request, whether or not it was understood."""
        self.down = False
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def environment(self, key=KEY):
        """All that points the client here and nowhere else."""
        return {
            "WANDB_MODE": None,
            "WANDB_API_KEY": key,
            "WANDB_BASE_URL": self.url,
            "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": self.url,
        }

    def committed(self, kind):
        return [a for a in self.artifacts.values() if a["type"] == kind and a["committed"]]

    def table(self, run, key):
        """The rows of a logged table, and the files of its artifact or else of its run."""
        entry = self.runs[run].summary[key]
        name, files = entry["path"], self.runs[run].files
        if "artifact_path" in entry:
            name = f"{key}.table.json"
            (files,) = [
                a["files"]
                for a in self.committed("run_table")
                if a["run"] == run and name in a["files"]
            ]
        table = json.loads(files[name])
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]], files

    def models(self):
        """The files of each model that arrived, as an artifact or in its run, by the run's id."""
        found = {artifact["run"]: artifact["files"] for artifact in self.committed("model")}
        return found | {name: files for name, run in self.runs.items() if (files := run.model())}

    def answer(self, operation, given):
        handler = getattr(self, f"on_{operation}", None)
        if handler is None:
            self.unknown.append(operation)
            return {}
        return handler(given.get("input", given))

    def on_Viewer(self, given):
        teams = {"edges": []}
        return {
            "viewer": {
                "id": "u",
                "entity": ENTITY,
                "username": ENTITY,
                "flags": json.dumps({"code_saving_enabled": True}),
                "teams": teams,
            }
        }

    on_GetViewer = on_GetDefaultEntity = on_Viewer

    def on_ServerFeaturesQuery(self, given):
        return {"serverInfo": {"features": []}}

    def on_UpsertBucket(self, given):
        name = given.get("name") or given["id"]
        run = self.runs[name]
        run.fields |= {key: value for key, value in given.items() if value is not None}
        run.config |= {k: v["value"] for k, v in json.loads(given.get("config") or "{}").items()}
        project = {"id": "p", "name": run.fields.get("project") or run.fields.get("modelName")}
        bucket = {"id": name, "name": name, "displayName": run.fields.get("displayName")}
        bucket["project"] = project | {"entity": {"id": "e", "name": ENTITY}}
        return {"upsertBucket": {"bucket": bucket, "inserted": True}}

    def on_RunResumeStatus(self, given):
        bucket = None
        if given["name"] in self.runs:
            run = self.runs[given["name"]]
            bucket = {
                "id": given["name"],
                "name": given["name"],
                "historyLineCount": len(run.history),
                "eventsLineCount": 0,
                "logLineCount": 0,
                "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
                "eventsTail": "[]",
                "summaryMetrics": json.dumps(run.summary),
                "config": "{}",
                "wandbConfig": '{"t": 1}',
            }
        return {
            "model": {
                "id": "p",
                "name": "p",
                "entity": {"id": "e", "name": ENTITY},
                "bucket": bucket,
            }
        }

    def on_RunStoppedStatus(self, given):
        return {"project": {"run": {"stopped": False}}}

    def on_CreateRunFiles(self, given):
        address = f"{self.url}/upload/run/{given['run']}"
        files = [{"name": name, "uploadUrl": f"{address}/{quote(name)}"} for name in given["files"]]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}

    def on_ArtifactType(self, given):
        return {"project": {"artifact": None}}

    def on_CreateArtifact(self, given):
        name = f"a{len(self.artifacts)}"
        self.artifacts[name] = {
            "type": given["artifactTypeName"],
            "run": given["runName"],
            "metadata": json.loads(given.get("metadata") or "{}"),
            "files": {},
            "committed": False,
        }
        artifact = {"id": name, "state": "PENDING", "artifactSequence": {"latestArtifact": None}}
        return {"createArtifact": {"artifact": artifact}}

    def on_CreateArtifactManifest(self, given):
        address = f"{self.url}/upload/artifact/{given['artifactID']}/manifest"
        manifest = {"id": "m", "file": {"id": "f", "uploadUrl": address, "uploadHeaders": []}}
        return {"createArtifactManifest": {"artifactManifest": manifest}}

    def on_CreateArtifactFiles(self, given):
        edges = []
        for file in given["artifactFiles"]:
            address = f"{self.url}/upload/artifact/{file['artifactID']}/{quote(file['name'])}"
            node = {
                "uploadUrl": address,
                "uploadHeaders": [],
                "artifact": {"id": file["artifactID"]},
            }
            edges.append({"node": node})
        return {"createArtifactFiles": {"files": {"edges": edges}}}

    def on_CommitArtifact(self, given):
        self.artifacts[given["artifactID"]]["committed"] = True
        return {"commitArtifact": {"artifact": {"id": given["artifactID"], "digest": "d"}}}

    def on_UpsertView2(self, given):
        self.views.append(given)
        view = {"id": "v", "name": given["name"], "updatedAt": "2026-01-01T00:00:00"}
        return {"upsertView": {"view": view, "inserted": True}}

    def on_UpsertSweep(self, given):
        self.sweeps.append(given["config"])
        project = {"id": "p", "name": "toyformer", "entity": {"id": "e", "name": ENTITY}}
        sweep = {"name": "sweep1", "project": project}
        return {"upsertSweep": {"sweep": sweep, "configValidationWarnings": []}}

    def on_SweepWithRuns(self, given):
        sweep = {"id": "s", "name": "sweep1", "config": self.sweeps[0], "state": "RUNNING"}
        return {"project": {"sweep": sweep | {"runs": {"edges": []}}}}

    def on_CreateAgent(self, given):
        return {"createAgent": {"agent": {"id": "agent1"}}}

    def on_Heartbeat(self, given):
        commands, self.agent_commands = self.agent_commands, []
        return {"agentHeartbeat": {"agent": {"id": "agent1"}, "commands": json.dumps(commands)}}

    def stream(self, name, sent):
        run = self.runs[name]
        for file, part in sent.get("files", {}).items():
            if file == "wandb-history.jsonl":
                run.history += map(json.loads, part["content"])
            if file == "wandb-summary.json":
                run.summary = json.loads(part["content"][-1])
        run.exit_code = sent.get("exitcode", run.exit_code)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def body(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = gzip.decompress(data) if self.headers.get("Content-Encoding") == "gzip" else data
        self.server.received += [unquote(self.path).encode(), data]
        return data

    def reply(self, content, status=200):
        data = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.reply({}, 404)

    def do_PUT(self):
        _, _, kind, owner, name = unquote(self.path).split("/", 4)
        files = (
            self.server.runs[owner].files
            if kind == "run"
            else self.server.artifacts[owner]["files"]
        )
        files[name] = self.body()
        self.reply({})

    def do_POST(self):
        data = self.body()
        if self.server.down:
            return self.reply({}, 503)
        credentials = self.headers.get("Authorization", "").removeprefix("Basic ")
        if credentials != base64.b64encode(f"api:{KEY}".encode()).decode():
            return self.reply({"errors": [{"message": "user is not logged in"}]}, 401)
        with self.server.lock:
            if self.path.endswith("/file_stream"):
                self.server.stream(self.path.split("/")[-2], json.loads(data))
                return self.reply({"exitcode": None, "limits": {}})
            if self.path != "/graphql":
                return self.reply({}, 404)
            sent = json.loads(data)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", sent["query"])[1]
            try:
                return self.reply(
                    {"data": self.server.answer(operation, sent.get("variables") or {})}
                )
            except KeyError as error:  # refused outright, or the client would retry for minutes
                self.server.unknown.append(f"{operation} without {error}")
                return self.reply({"errors": [{"message": "bad request"}]}, 400)
