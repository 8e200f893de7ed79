"""A loopback stand-in for the Hub's HTTP API, written from the requests that huggingface_hub's source makes.

It knows repositories, branches, pull requests, commits, LFS, downloads and Space variables. It has no Xet storage.
"""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

import datasets
import huggingface_hub
import pytest
import transformers
from huggingface_hub import constants
from huggingface_hub.utils import _http, httpx

USER = "tester"
TOKEN = "hf_standInTokenThatMustNeverBeWrittenDown"
SPACE_README = (
    b"---\nsdk: gradio\n---\n\nCheck out the configuration reference at "
    b"https://huggingface.co/docs/hub/spaces-config-reference\n"
)
_API = r"/api/(?P<kind>model|dataset|space)s/(?P<name>[^/]+/[^/]+)"
_WEB = r"/(?:(?P<kind>dataset|space)s/)?(?P<name>[^/]+/[^/]+?)"


class Refusal(Exception):
    """Its arguments are the status and the X-Error-Code."""


@dataclass
class Repo:
    url: str
    private: bool
    commits: dict = field(default_factory=dict)
    branches: dict = field(default_factory=dict)
    variables: dict = field(default_factory=dict)

    @property
    def files(self):
        return self.at("main")

    def sha(self, revision):
        if (sha := self.branches.get(revision, revision)) not in self.commits:
            raise Refusal(404, "RevisionNotFound")
        return sha

    def at(self, revision):
        return self.commits[self.sha(revision)]

    def commit(self, files, branch="main"):
        self.branches[branch] = sha = hashlib.sha1(f"{self.url} {len(self.commits)}".encode()).hexdigest()
        self.commits[sha] = files
        return sha


def _blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _entries(files):
    folders = {str(parent) for path in files for parent in PurePosixPath(path).parents} - {"."}
    return [{"type": "directory", "path": path, "oid": "0" * 40} for path in sorted(folders)] + [
        {"type": "file", "path": path, "size": len(data), "oid": _blob_id(data)} for path, data in files.items()
    ]


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.lfs, self.unknown_requests = {}, {}, []

    def __getitem__(self, name):
        """The repository "tester/name", "datasets/tester/name" or "spaces/tester/name"."""
        return self.repos[name]

    def add(self, name, files, private=False):
        self.repos[name] = repo = Repo(f"{self.url}/{name}", private)
        repo.commit(files)
        return repo

    def environment(self, home):
        """For another process: this server, this token and an empty cache."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_MODULES_CACHE": str(home / "modules"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "GRADIO_ANALYTICS_ENABLED": "False",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query, self.extra_headers, status = parse_qs(urlsplit(self.path).query), {}, 200
        self.signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        try:
            answer = self.route()
        except Refusal as refusal:
            status, code, *more = refusal.args
            answer, self.extra_headers["X-Error-Code"] = {"error": code, **dict(*more)}, code
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        if status == 200 and (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            status, content = 206, content[int(span[1]) : int(span[2] or len(content)) + 1]
        self.send_response(status)
        for header in {"Content-Length": len(content), **self.extra_headers}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def route(self):
        for pattern, handle, writes in (
            ("/api/whoami-v2", lambda: {"name": USER}, True),
            ("/api/validate-yaml", lambda: {"errors": [], "warnings": []}, False),
            ("/api/agent-harnesses", dict, False),
            ("/api/repos/create", self.create, True),
            (r"/lfs/(?P<oid>\w+)", self.store, False),
            (_API + "(?:/revision/(?P<revision>.+))?", self.info, False),
            (_API + "/tree/(?P<revision>[^/]+)(?:/(?P<folder>.+))?", self.tree, False),
            (_API + "/paths-info/(?P<revision>.+)", self.paths_info, False),
            (_API + "/branch/(?P<branch>.+)", self.branch, True),
            (_API + "/preupload/.+", self.preupload, True),
            (_API + "/commit/(?P<revision>.+)", self.commit, True),
            (_API + "/variables", self.variables, True),
            (_WEB + r"\.git/info/lfs/objects/batch", self.lfs_batch, True),
            (_WEB + "/resolve/(?P<revision>[^/]+)/(?P<path>.+)", self.resolve, False),
        ):
            if match := re.fullmatch(pattern, urlsplit(self.path).path):
                if writes and not self.signed_in:
                    raise Refusal(401, "Unauthorized")
                parts = {key: unquote(value) for key, value in match.groupdict().items() if value}
                if "name" in parts:
                    parts["repo"] = repo = self.server.repos.get(_key(parts.pop("kind", None), parts.pop("name")))
                    if repo is None or (repo.private and not self.signed_in):
                        raise Refusal(404, "RepoNotFound")
                return handle(**parts)
        if not re.match(r"/api/\w+/[^/]+(/revision/.+)?$", self.path):  # A name with no namespace.
            self.server.unknown_requests.append(f"{self.command} {self.path}")
        raise Refusal(404, "RepoNotFound")

    def create(self):
        asked = json.loads(self.body)
        key = _key(asked.get("type"), f"{asked['organization'] or USER}/{asked['name']}")
        if key in self.server.repos:
            raise Refusal(409, "Conflict", {"url": self.server[key].url})
        files = {".gitattributes": b"*.safetensors filter=lfs\n"} | (
            {"README.md": SPACE_README} if "sdk" in asked else {}
        )
        return {"url": self.server.add(key, files, private=asked.get("visibility") == "private").url}

    def info(self, repo, revision="main"):
        siblings = [{"rfilename": path} for path in repo.at(revision)]
        name = "/".join(repo.url.split("/")[-2:])
        return {"id": name, "private": repo.private, "sha": repo.sha(revision), "siblings": siblings}

    def tree(self, repo, revision, folder=""):
        inside = [entry for entry in _entries(repo.at(revision)) if entry["path"].startswith(folder and f"{folder}/")]
        if folder and not inside:
            raise Refusal(404, "EntryNotFound")
        recursive = self.query.get("recursive", [""])[0].lower() == "true"
        return [entry for entry in inside if recursive or entry["path"].rpartition("/")[0] == folder]

    def paths_info(self, repo, revision):
        paths = parse_qs(self.body.decode())["paths"]
        return [entry for entry in _entries(repo.at(revision)) if entry["path"] in paths]

    def resolve(self, repo, revision, path):
        self.extra_headers["X-Repo-Commit"] = repo.sha(revision)
        if (content := repo.at(revision).get(path)) is None:
            raise Refusal(404, "EntryNotFound")
        self.extra_headers["ETag"] = f'"{_blob_id(content)}"'
        return content

    def branch(self, repo, branch):
        if branch in repo.branches:
            raise Refusal(409, "Conflict")
        repo.branches[branch] = repo.sha("main")
        return {}

    def preupload(self, repo):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith((".safetensors", ".parquet")) else "regular" for path in paths}
        return {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}

    def lfs_batch(self, repo):
        objects = json.loads(self.body)["objects"]
        return {
            "objects": [o | {"actions": {"upload": {"href": f"{self.server.url}/lfs/{o['oid']}"}}} for o in objects]
        }

    def store(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "BadChecksum")
        self.server.lfs[oid] = self.body
        return {}

    def commit(self, repo, revision):
        files = dict(repo.at(revision))
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.server.lfs[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
        sha = repo.commit(files, "refs/pr/1" if "create_pr" in self.query else revision)
        return {
            "commitOid": sha,
            "commitUrl": f"{repo.url}/commit/{sha}",
            "pullRequestUrl": f"{repo.url}/discussions/1",
        }

    def variables(self, repo):
        asked = json.loads(self.body)
        repo.variables[asked["key"]] = asked["value"]
        return {key: {"value": value} for key, value in repo.variables.items()}


def _key(kind, name):
    return name if kind in (None, "model") else f"{kind}s/{name}"


@contextmanager
def serving(home):
    """Start a Hub, and point this process's clients at it. A request for any other host fails before it is sent."""
    hub = Hub()

    def only_here(request):
        if not str(request.url).startswith(f"{hub.url}/"):
            hub.unknown_requests.append(str(request.url))
            raise AssertionError(f"A request left the stand-in: {request.url}")

    with pytest.MonkeyPatch.context() as patch, hub:
        for variable in hub.environment(home).items():
            patch.setenv(*variable)
        for owner, settings in {
            constants: {
                "ENDPOINT": hub.url,
                "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
                "HF_HUB_CACHE": str(home / "hub"),
                "HF_TOKEN_PATH": str(home / "token"),
                "HF_HUB_OFFLINE": False,
                "HF_HUB_DISABLE_XET": True,
                "HF_HUB_DISABLE_TELEMETRY": True,
            },
            huggingface_hub.hf_api.api: {"endpoint": hub.url},
            transformers.utils.hub.hf_api(): {"endpoint": hub.url},
            transformers.dynamic_module_utils: {"HF_MODULES_CACHE": str(home / "modules")},
            datasets.config: {
                "HF_ENDPOINT": hub.url,
                "HF_DATASETS_CACHE": home / "datasets",
                "DOWNLOADED_DATASETS_PATH": home / "datasets" / "downloads",
                "HF_HUB_OFFLINE": False,
                "HF_UPDATE_DOWNLOAD_COUNTS": False,  # These two would call other hosts.
                "USE_PARQUET_EXPORT": False,
            },
        }.items():
            for name, value in settings.items():
                patch.setattr(owner, name, value)
        huggingface_hub.set_client_factory(lambda: httpx.Client(event_hooks={"request": [only_here]}, trust_env=False))
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
            huggingface_hub.set_client_factory(_http.default_client_factory)
    assert not hub.unknown_requests
