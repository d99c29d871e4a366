"""A failover can only be judged if the endpoints share nothing: no server, key or network."""

import contextlib
from dataclasses import dataclass

from antiphon.live import Endpoint
from antiphon.server import ScriptedServer

from .gemini_traffic import GeminiTraffic
from .ledger import ENDPOINT_KEYS
from .model import Model
from .network import Network
from .openai_traffic import OpenAITraffic
from .team_model import TeamModel


@dataclass(eq=False)
class Site:
    service: str
    model: str
    server: ScriptedServer
    network: Network
    endpoint: Endpoint
    quota_spent: bool = False

    @property
    def protocol(self):
        return self.endpoint.protocol


@contextlib.asynccontextmanager
async def open_site(name, service, ledger, random, setting):
    protocol, key = "openai" if service == "openai" else "gemini", ENDPOINT_KEYS[name]
    model = Model(ledger, random, protocol)
    if setting.directed:
        model = TeamModel(ledger, random, protocol, setting)
    traffic = OpenAITraffic if protocol == "openai" else GeminiTraffic
    network = Network(name, ledger, traffic, reuses_ids=setting.reuses_ids)
    server = ScriptedServer(
        respond=model.respond,
        transcribe=model.transcribe,
        roll_back=setting.roll_back,
        api_key=key,
        record=False,
    )
    async with server, network.leading_to(int(server.url.rpartition(":")[2])) as url:
        platform = "vertex" if service == "vertex" else "gemini"
        endpoint = Endpoint(url, key, protocol=protocol, platform=platform, proxy=None)
        yield Site(service, setting.model_at(service), server, network, endpoint)
