#!/usr/bin/env python3
"""Talks to bpfappd on the system bus. Needs dbus-fast (Debian: python3-dbus-fast)."""

import argparse
import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from dbus_fast import BusType, DBusError, Message, MessageFlag, MessageType, Variant
from dbus_fast.aio import MessageBus

SERVICE = "org.bpfapp.Manager1"
MANAGER = "/org/bpfapp/Manager1"
PASSWORD_ALLOWED = MessageFlag.ALLOW_INTERACTIVE_AUTHORIZATION


async def send(bus: MessageBus, message: Message) -> list[Any]:
    reply = await bus.call(message)
    if reply is None:
        return []
    if reply.message_type == MessageType.ERROR:
        raise DBusError(str(reply.error_name), reply.body[0])
    return list(reply.body)


async def call(
    bus: MessageBus, method: str, signature: str = "", *body: object, fd: int | None = None
) -> list[Any]:
    """Calls the manager. In `body`, the descriptor `fd` is the handle 0."""
    message = Message(
        destination=SERVICE,
        path=MANAGER,
        interface=SERVICE,
        member=method,
        signature=signature,
        body=list(body),
        unix_fds=[] if fd is None else [fd],
        flags=PASSWORD_ALLOWED,
    )
    return await send(bus, message)


async def list_applications(bus: MessageBus) -> None:
    (applications,) = await call(bus, "List")
    for name, state, enforced, _path in applications:
        print(name, state, "enforced" if enforced else "not enforced")


async def apply(bus: MessageBus, drop_in: Path, bytecode: Path) -> None:
    """The object goes by descriptor, so the daemon need not be able to see its path."""
    with bytecode.open("rb") as file:
        options = {"object": Variant("h", 0), "source": Variant("s", str(drop_in.resolve()))}
        text = drop_in.read_text()
        (status,) = await call(
            bus, "Apply", "ssa{sv}", drop_in.stem, text, options, fd=file.fileno()
        )
    print(drop_in.stem, json.loads(status)["state"])


def print_signal(message: Message) -> None:
    if message.message_type != MessageType.SIGNAL:
        return
    match message.member, message.body:
        case "InterfacesAdded", [path, _]:
            print("added", path, flush=True)
        case "InterfacesRemoved", [path, _]:
            print("removed", path, flush=True)
        case "PropertiesChanged", [_, changed, _]:
            words = (changed[key].value for key in ("Name", "State", "Message"))
            print("changed", *words, flush=True)


async def watch(bus: MessageBus) -> None:
    bus.add_message_handler(print_signal)
    subscribe = Message(
        destination="org.freedesktop.DBus",
        path="/org/freedesktop/DBus",
        interface="org.freedesktop.DBus",
        member="AddMatch",
        signature="s",
        body=[f"type='signal',sender='{SERVICE}'"],
    )
    await send(bus, subscribe)
    print("watching", flush=True)
    await bus.wait_for_disconnect()  # type: ignore[no-untyped-call]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for command, summary, names in [
        ("list", "print each application's state", []),
        ("watch", "print each change", []),
        ("apply", "run NAME.toml with an object", ["drop_in", "object"]),
        ("remove", "undo apply", ["app"]),
        ("get", "print a map's entry", ["app", "map", "key"]),
        ("set", "write a map's entry", ["app", "map", "key", "value"]),
    ]:
        subparser = commands.add_parser(command, help=summary)
        for name in names:
            subparser.add_argument(name)
    return parser.parse_args()


async def run(given: argparse.Namespace) -> None:
    bus = await MessageBus(bus_type=BusType.SYSTEM, negotiate_unix_fd=True).connect()
    match given.command:
        case "list":
            await list_applications(bus)
        case "watch":
            await watch(bus)
        case "apply":
            await apply(bus, Path(given.drop_in), Path(given.object))
        case "remove":
            await call(bus, "Remove", "s", given.app)
        case "get":
            print(*await call(bus, "GetMapEntry", "sss", given.app, given.map, given.key))
        case "set":
            await call(bus, "SetMapEntry", "ssss", given.app, given.map, given.key, given.value)


if __name__ == "__main__":
    try:
        asyncio.run(run(parse_arguments()))
    except DBusError as error:
        sys.exit(f"{error.type}: {error.text}")
    except OSError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
