{
  name = "bpfapp";

  nodes.machine = ./machine.nix;

  testScript = ''
    import json

    BLOCKED, BLOCKED_LATER, ALLOWED = "192.0.2", "203.0.113", "198.51.100"
    DEPENDANTS = ["bpfapp@firewall", "guarded", "silenced"]

    machine.wait_for_unit("multi-user.target")
    system = machine.succeed("readlink -f /run/current-system").strip()


    def switch(name: str) -> None:
        machine.succeed(f"{system}/specialisation/{name}/bin/switch-to-configuration test")


    def ping(network: str) -> str:
        return f"ip netns exec peer ping -c1 -W2 {network}.1"


    def invocations(units: list[str]) -> list[str]:
        return [machine.succeed(f"systemctl show -P InvocationID {unit}") for unit in units]


    with subtest("a unit is filtered from its first command"):
        machine.succeed("ping -c1 127.0.0.1")
        machine.wait_for_unit("silenced.service")
        machine.succeed("systemctl restart silenced")

    with subtest("a late interface is filtered"):
        machine.succeed("ip netns add peer", "ip link add wire0 type veth peer name wire1 netns peer")
        for network in BLOCKED, BLOCKED_LATER, ALLOWED:
            machine.succeed(f"ip address add {network}.1/24 dev wire0")
            machine.succeed(f"ip -n peer address add {network}.2/24 dev wire1")
        machine.succeed("ip link set wire0 up", "ip -n peer link set wire1 up")
        machine.succeed("bpfappctl wait --timeout 60 firewall", "systemctl start guarded")
        machine.wait_until_succeeds(ping(ALLOWED))
        machine.succeed(ping(BLOCKED_LATER))
        machine.fail(ping(BLOCKED))

    with subtest("the daemon is on the system bus"):
        machine.wait_until_succeeds("busctl introspect org.bpfapp.Manager1 /org/bpfapp/Manager1")

    dependants, daemon = invocations(DEPENDANTS), invocations(["bpfappd"])
    machine.succeed(f"ip netns exec peer ping -q -i 0.005 {BLOCKED}.1 >/tmp/flood 2>&1 & echo $! >/tmp/flood.pid")

    with subtest("a changed drop-in reloads the daemon"):
        switch("drop-in")
        machine.fail(ping(BLOCKED_LATER))
        assert invocations(["bpfappd"]) == daemon

    with subtest("a changed package restarts the daemon"):
        switch("package")
        machine.succeed(ping(BLOCKED_LATER))
        assert invocations(["bpfappd"]) != daemon

    with subtest("neither stopped a dependant or let a packet through"):
        assert invocations(DEPENDANTS) == dependants
        for unit in DEPENDANTS:
            machine.succeed(f"systemctl is-active {unit}")
        machine.succeed("kill -INT $(cat /tmp/flood.pid)")
        machine.wait_until_succeeds("grep transmitted /tmp/flood")
        machine.succeed("grep -E '^[0-9]{3,} packets transmitted, 0 received' /tmp/flood")

    with subtest("a service stops with its application"):
        machine.succeed("bpfappctl disable firewall")
        machine.fail("systemctl is-active guarded")
        machine.succeed("bpfappctl enable firewall")

    with subtest("the last application can be removed"):
        switch("empty")
        assert json.loads(machine.succeed("bpfappctl status --json")) == []
        machine.succeed(ping(BLOCKED))
  '';
}
