//! The example load balancer, whose backends are entries of a map.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
};

use super::*;

const SERVICE: &str = "203.0.113.1:80";

/// Listens on every address of a node.
struct Backends(TcpListener, Vec<UdpSocket>);

impl Backends {
    fn on(node: &Node) -> Self {
        let addresses = [1, 2, 3].map(|last| format!("192.0.2.{last}"));
        addresses.iter().for_each(|address| {
            drop(ip(&format!("-n {} address add {address} dev lo", node.name)))
        });
        within(&node.name, || {
            let udp = addresses.iter().map(|address| UdpSocket::bind((&**address, 8080)).unwrap());
            let udp = udp.inspect(|socket| socket.set_nonblocking(true).unwrap());
            Self(TcpListener::bind("0.0.0.0:8080").unwrap(), udp.collect())
        })
    }

    /// The last byte of the address that a connection to the service reached, if it did.
    fn over_tcp(&self) -> Option<u8> {
        let mut client = TcpStream::connect_timeout(&SERVICE.parse().unwrap(), QUIET / 2).ok()?;
        let (mut server, _) = self.0.accept().unwrap();
        write!(server, "{}", server.local_addr().unwrap().ip()).unwrap();
        drop(server);
        let mut answer = String::new();
        client.read_to_string(&mut answer).unwrap();
        answer.rsplit('.').next()?.parse().ok()
    }

    fn over_udp(&self, client: &UdpSocket) -> u8 {
        client.send(b"?").unwrap();
        let answer = |(socket, last): (&UdpSocket, u8)| {
            socket.recv_from(&mut [0]).and_then(|(_, from)| socket.send_to(&[last], from)).is_ok()
        };
        eventually("a backend gets the datagram", || self.1.iter().zip(1..).any(answer));
        let mut last = [0];
        client.recv(&mut last).unwrap();
        last[0]
    }

    /// Where new flows through `node` go, which is the same for TCP and UDP.
    fn reached_through(&self, node: &Node) -> Vec<u8> {
        route_through(node);
        let tcp: BTreeSet<_> = (0..4).map_while(|_| self.over_tcp()).collect();
        if !tcp.is_empty() {
            assert_eq!(
                [(); 4]
                    .map(|()| client())
                    .iter()
                    .map(|it| self.over_udp(it))
                    .collect::<BTreeSet<_>>(),
                tcp
            );
        }
        tcp.into_iter().collect()
    }
}

fn route_through(node: &Node) {
    ip(&format!("route replace 203.0.113.1 via {}", node.address));
}

/// It takes answers only from the service's own address.
fn client() -> UdpSocket {
    let client = UdpSocket::bind("0.0.0.0:0").unwrap();
    client.connect(SERVICE).unwrap();
    client.set_read_timeout(Some(patience())).unwrap();
    client
}

#[test]
fn its_backends_reach_every_node_with_no_reload() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b", "c"]);
    let backends = nodes.each_ref().map(Backends::on);
    let reached = || [0, 1, 2].map(|at| backends[at].reached_through(&nodes[at]));
    cluster.kubectl("cordon b c").succeeds();
    apply_example(&cluster, "bpfapp", "balancer");
    assert_eq!(cluster.until("balancer", "Success", &[])["nodes"]["skipped"], 2);
    assert_eq!(reached(), [vec![1, 2], vec![], vec![]]);

    let set = |lasts: &[u8]| {
        let list: Vec<_> = lasts
            .iter()
            .map(|last| json!({ "address": format!("192.0.2.{last}"), "port": 8080 }))
            .collect();
        let entry =
            json!({ "key": { "address": "203.0.113.1", "port": 80 }, "value": { "list": list } });
        cluster.api.patch(
            &path_of("balancer"),
            &json!({ "spec": { "maps": { "services": { "entries": [entry] } } } }),
        );
        cluster.until("balancer", "Success", &[]);
    };
    let programs = |node: &Node| {
        ["to_backend", "to_client"].map(|name| node.status("balancer").program(name)["id"].clone())
    };
    let first = programs(&nodes[0]);
    route_through(&nodes[0]);
    let flow = client();
    let its_backend = backends[0].over_udp(&flow);
    set(&[3, its_backend]);
    assert!((0..4).all(|_| backends[0].over_udp(&flow) == its_backend));

    set(&[2, 3]);
    cluster.kubectl("uncordon b c").succeeds();
    cluster.until("balancer", "Success", &["3 of 3"]);
    assert_eq!(reached(), [[2, 3]; 3]);
    let loaded = nodes.each_ref().map(programs);
    set(&[1]);
    assert_eq!(reached(), [[1]; 3]);
    assert_eq!((nodes.each_ref().map(programs), &loaded[0]), (loaded.clone(), &first));
}
