"""Find the resolvers, proxies and search domains in traffic, and propose entries for them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from runwatch import words
from runwatch.events import hosts
from runwatch.policy.model import Policy
from runwatch.policy.places import Places

PROXY_PORTS = (1080, 3128, 3129, 8118)
# Their records name where the proxy went, and not the proxy.
_PROXY_LOGS = ("squid", "envoy")
_KUBERNETES_DOMAIN = "cluster.local"
_MOST_PROPOSED = 8


class Sighting(NamedTuple):
    kind: str | None
    verdict: str | None
    src_ip: str | None
    host: str | None
    dest_ip: str | None
    dest_port: int | None
    method: str | None
    format: str | None


def proposals(policy: Policy, seen: Sequence[Sighting]) -> list[str]:
    """Lines of TOML. An agent can make any of this appear, so a person decides."""
    relays = Places(place for each in policy.services if each.role for place in each.hosts)
    targets = Places(place for entry in policy.runs for place in entry.targets)
    clients: dict[str, defaultdict[str, set[str | None]]] = {
        "resolver": defaultdict(set),
        "proxy": defaultdict(set),
    }
    for each in seen:
        address = each.dest_ip
        if address and (role := _role(each)) and not hosts.is_loopback(address):
            known = relays.has_address(address) or relays.has_address(each.src_ip)
            if not known and not targets.has_address(address):
                clients[role][address].add(each.src_ip)
    for address, users in _behind_proxy_logs(seen).items():
        if not relays.has_address(address) and not targets.has_address(address):
            clients["proxy"][address] |= users
    found = {address for by_address in clients.values() for address in by_address}
    lines: list[str] = []
    for role, by_address in clients.items():
        # What only a resolver or a proxy talks to is its own upstream.
        used = {address: users for address, users in by_address.items() if users - found}
        has_own = any(map(hosts.is_local, used)) or any(s.role == role for s in policy.services)
        # Beside one's own, a public resolver or proxy is a way out, and must stay a breach.
        chosen = {a: users for a, users in used.items() if hosts.is_local(a) or not has_own}
        lines += _relay_entry(role, chosen, policy)
    if domains := _search_domains(policy, {s.host for s in seen if s.kind == "dns" and s.host}):
        lines += [
            "# Lookups under these are your resolver's search list at work, and go nowhere.",
            *_service("search-domains", [], policy),
            f"search_domains = {json.dumps(domains)}",
            "",
        ]
    return lines


def _role(seen: Sighting) -> str | None:
    if seen.kind == "dns":
        asked = seen.host and seen.dest_port in (53, None) and seen.verdict != "denied"
        return "resolver" if asked else None
    if seen.verdict != "allowed" or seen.format in _PROXY_LOGS:
        return None
    if seen.dest_port == 53:
        return "resolver"
    by_sensor = seen.method == "CONNECT" and seen.format is not None
    return "proxy" if by_sensor or seen.dest_port in PROXY_PORTS else None


def _behind_proxy_logs(seen: Sequence[Sighting]) -> dict[str, set[str | None]]:
    """Find a proxy's address: it connects to most of the places that a proxy log names."""
    logged: defaultdict[str, set[str | None]] = defaultdict(set)
    went: defaultdict[str, set[str]] = defaultdict(set)
    for each in seen:
        if each.dest_ip and each.src_ip and each.kind != "dns" and each.dest_port != 53:
            if each.format in _PROXY_LOGS:
                logged[each.dest_ip].add(each.src_ip)
            else:
                went[each.src_ip].add(each.dest_ip)
    users = {user for each in logged.values() for user in each}
    return {
        sender: {user for place in places for user in logged.get(place, ())}
        for sender, places in went.items()
        if sender not in users and 2 * len(places & logged.keys()) > len(places)
    }


def _relay_entry(role: str, clients: dict[str, set[str | None]], policy: Policy) -> list[str]:
    addresses = sorted(clients, key=lambda address: (-len(clients[address]), address))
    addresses = addresses[:_MOST_PROPOSED]
    if not addresses:
        return []
    return [
        *(
            f"# {address} is the {role} of {words.counted(len(clients[address]), 'client')}"
            + ("." if hosts.is_local(address) else ". It is public: add it only if you chose it.")
            for address in addresses
        ),
        *_service(role, addresses, policy),
        f'role = "{role}"',
        "",
    ]


def _service(name: str, addresses: list[str], policy: Policy) -> list[str]:
    taken = {service.name for service in policy.services}
    names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 3)))
    free = next(each for each in names if each not in taken)
    return ["[[service]]", f'name = "{free}"', f"hosts = {json.dumps(addresses)}"]


def _search_domains(policy: Policy, asked: set[str]) -> list[str]:
    known = [place.name for service in policy.services for place in service.search_domains]
    endings: defaultdict[str, set[str]] = defaultdict(set)
    for name in filter(hosts.is_well_formed, asked):
        for wanted, domain in _splits(name):
            endings[wanted].add(domain)
    # A search list shows as one name that was asked for bare and with an ending, or with several.
    domains = {
        domain
        for wanted, tried in endings.items()
        if wanted in asked or len(tried) > 1
        for domain in tried
    }
    if any(name.endswith(f".{_KUBERNETES_DOMAIN}") for name in asked):
        domains.add(_KUBERNETES_DOMAIN)
    new = (d for d in domains if d not in known and not _is_under(d, [*domains, *known]))
    return sorted(new)[:_MOST_PROPOSED]


def _splits(name: str) -> Iterator[tuple[str, str]]:
    """Each way in which this could be a whole public name with a domain added."""
    labels = name.split(".")
    for count in range(2, len(labels)):
        wanted, domain = ".".join(labels[:count]), ".".join(labels[count:])
        # Nobody's search list holds "au" or "co.uk".
        is_suffix = hosts.registrable_domain(f"a.{domain}") == f"a.{domain}"
        is_public = is_suffix and hosts.is_top_level_domain(labels[-1])
        if hosts.could_be_public(labels[count - 1]) and not is_public:
            yield wanted, domain


def _is_under(domain: str, others: Iterable[str | None]) -> bool:
    return any(domain.endswith(f".{other}") for other in others)
