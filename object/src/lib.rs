//! Reads an eBPF object, and converts values by its BTF.
mod error;
mod program;
pub use error::{Error, ValueError};
pub use program::{Kind, Program};
use serde::{Deserialize, Serialize};
#[derive(Debug)]
pub struct Object {
    pub programs: Vec<Program>,
    pub maps: Vec<Map>,
    pub globals: Vec<Global>,
    pub loader: Loader,
}
impl Object {
    pub fn parse(_bytes: &[u8]) -> Result<Object, Error> {
        let _ = (Program::new, ValueError::new(""));
        Err(Error::damaged("the reader is not written yet"))
    }
    pub fn program(&self, name: &str) -> Option<&Program> {
        self.programs.iter().find(|p| p.name == name)
    }
    pub fn map(&self, name: &str) -> Option<&Map> {
        self.maps.iter().find(|p| p.name == name)
    }
    pub fn global(&self, name: &str) -> Option<&Global> {
        self.globals.iter().find(|p| p.name == name)
    }
    pub fn encode(&self, _shape: Shape, _value: &serde_json::Value) -> Result<Vec<u8>, ValueError> {
        todo!()
    }
    pub fn decode(&self, _shape: Shape, _bytes: &[u8], _json: &mut String) {
        todo!()
    }
    pub fn describe(&self, _shape: Shape) -> String {
        todo!()
    }
    pub fn initial_value(&self, _global: &Global) -> Vec<u8> {
        todo!()
    }
    pub fn layout_changes(
        &self,
        _label: &str,
        _shape: Shape,
        _old: &Object,
        _old_shape: Shape,
    ) -> Vec<String> {
        todo!()
    }
}
pub fn weaken_unused_externs(_bytes: &mut [u8], _programs: &[&str]) -> Result<(), Error> {
    todo!()
}
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loader {
    Aya,
    Libbpf,
}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub size: u32,
    type_id: Option<u32>,
}
impl Shape {
    pub fn untyped(size: u32) -> Self {
        Self {
            size,
            type_id: None,
        }
    }
}
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Map {
    pub name: String,
    pub role: Role,
    pub map_type: u32,
    pub key: Shape,
    pub value: Shape,
    pub max_entries: u32,
    pub flags: u32,
    pub extra: u64,
    pub slots: Vec<(u32, String)>,
    pub inner: Option<Box<Map>>,
}
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    Declared,
    ReadOnlyData,
    Data,
}
pub fn map_type_name(_map_type: u32) -> &'static str {
    todo!()
}
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Global {
    pub name: String,
    pub map: String,
    pub offset: u32,
    pub shape: Shape,
    pub settable: bool,
}
