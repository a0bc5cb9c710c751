//! The API as its administrator, through `kubectl proxy`: a request costs no process.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
};

use serde_json::Value;

use crate::patience;

pub(super) const PROXY_PORT: u16 = 8001;

/// Paths are those of the REST interface, such as `/api/v1/nodes/a`.
#[derive(Clone, Copy)]
pub struct Api(pub(super) ());

impl Api {
    /// The status code and the body.
    pub fn request(self, method: &str, path: &str, body: &Value) -> io::Result<(u16, Value)> {
        exchange("", method, path, body)
    }

    /// With the node role's account, and a token that names `node`.
    pub fn request_as_node(
        self,
        node: Option<&str>,
        method: &str,
        path: &str,
        body: &Value,
    ) -> (u16, Value) {
        const NODE: &str = "Impersonate-Extra-authentication.kubernetes.io%2fnode-name";
        let mut headers =
            "Impersonate-User: system:serviceaccount:bpfapp:bpfapp-node\r\n".to_owned();
        headers.extend(node.map(|node| format!("{NODE}: {node}\r\n")));
        exchange(&headers, method, path, body).unwrap()
    }

    #[track_caller]
    fn succeed(self, method: &str, path: &str, body: &Value) -> Value {
        let (code, answer) = self.request(method, path, body).unwrap();
        assert!(code < 300, "{method} {path} gave {code}: {}", answer["message"]);
        answer
    }

    /// Null if there is no such thing.
    #[track_caller]
    pub fn get(self, path: &str) -> Value {
        match self.request("GET", path, &Value::Null).unwrap() {
            (200, object) => object,
            (404, _) => Value::Null,
            (code, answer) => panic!("GET {path} gave {code}: {}", answer["message"]),
        }
    }

    #[track_caller]
    pub fn list(self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.succeed("GET", path, &Value::Null)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn create(self, collection: &str, object: &Value) -> Value {
        self.succeed("POST", collection, object)
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(self, path: &str, patch: &Value) -> Value {
        self.succeed("PATCH", path, patch)
    }

    #[track_caller]
    pub fn delete(self, path: &str) {
        self.succeed("DELETE", path, &Value::Null);
    }

    /// The changes to a collection from now on.
    #[track_caller]
    pub fn watch(self, collection: &str) -> Watch {
        let list = self.get(&format!("{collection}?limit=1"));
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        let path = format!("{collection}?watch=true&resourceVersion={version}");
        Watch(send("", "GET", &path, &Value::Null).unwrap().1)
    }
}

pub struct Watch(BufReader<TcpStream>);

impl Watch {
    /// Reads events, each with its `type` and `object`, up to the first that is wanted.
    #[track_caller]
    pub fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).expect("no such event came");
            let event = serde_json::from_str(&line).expect("the watch has ended");
            if is_wanted(&event) {
                return event;
            }
        }
    }
}

fn exchange(headers: &str, method: &str, path: &str, body: &Value) -> io::Result<(u16, Value)> {
    let (code, reader) = send(headers, method, path, body)?;
    Ok((code, serde_json::from_reader(reader).unwrap_or_default()))
}

/// In HTTP/1.0, whose answers come in no chunks.
fn send(
    headers: &str,
    method: &str,
    path: &str,
    body: &Value,
) -> io::Result<(u16, BufReader<TcpStream>)> {
    let mut stream = TcpStream::connect(("127.0.0.1", PROXY_PORT))?;
    stream.set_read_timeout(Some(patience()))?;
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let kind = if method == "PATCH" { "merge-patch+json" } else { "json" };
    let request = format!(
        "{method} {path} HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/{kind}\r\n\
         {headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes())?;
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let code = head.split(' ').nth(1).and_then(|code| code.parse().ok());
    Ok((code.ok_or(io::ErrorKind::InvalidData)?, reader))
}
