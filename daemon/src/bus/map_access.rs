//! A running application's maps, by name and by type.

use std::{
    fs::File,
    io::{self, BufWriter},
};

use bpfapp_api::{bus::Error, parse_value};
use bpfapp_object::{Global, Map, Object, Role};

use crate::{
    app::no_such_application,
    context::Context,
    maps::{DataSection, TypedMap},
};

pub struct Access<'a> {
    object: &'a Object,
    map: &'a Map,
    id: u32,
}

pub fn with<T>(
    context: &Context,
    name: &str,
    map: &str,
    work: impl FnOnce(Access<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    context.catch_up();
    let entry = context.board.get(name).ok_or_else(|| no_such_application(name))?;
    let version = entry.version_with_maps()?;
    let bytecode = context.store.bytecode(version.application().bytecode);
    let object = &bytecode.map_err(|fault| Error::Failed(fault.message))?.object;
    let (Some(pinned), Some(declared)) = (version.maps.get(map), object.map(map)) else {
        let mut maps: Vec<_> = object.maps.iter().collect();
        maps.sort_by_key(|map| map.role != Role::Declared);
        let maps: Vec<_> = maps.iter().map(|map| map.name.as_str()).collect();
        return Err(Error::NoSuchMap(format!(
            "no map {map:?} in {name}\n  it has: {}",
            maps.join(", ")
        )));
    };
    work(Access { object, map: declared, id: pinned.id })
}

impl Access<'_> {
    pub fn dump(self, json: bool, output: File) -> Result<(), Error> {
        self.open()?
            .dump(json, &mut BufWriter::with_capacity(64 << 10, output))
            .map_err(self.failed("dump"))
    }

    pub fn get(self, key: &str) -> Result<String, Error> {
        if self.map.role != Role::Declared {
            let global = self.variable(key)?;
            let contents = DataSection::open(self.id)
                .and_then(|section| section.read())
                .map_err(self.failed("read"))?;
            let mut json = String::new();
            self.object.decode(
                global.shape,
                &contents[global.offset as usize..][..global.shape.size as usize],
                &mut json,
            );
            return Ok(json);
        }
        let map = self.open()?;
        let value =
            map.raw.lookup(&map.codec.key(&parse_value(key)).map_err(Error::InvalidArgument)?);
        let mut json = String::new();
        map.decode_value(
            &value.map_err(self.failed("read"))?.ok_or_else(|| self.no_entry(key))?,
            &mut json,
        );
        Ok(json)
    }

    pub fn set(self, key: &str, value: &str) -> Result<(), Error> {
        let value = &parse_value(value);
        match self.map.role {
            Role::Declared => {
                let map = self.open()?;
                let key = map.codec.key(&parse_value(key)).map_err(Error::InvalidArgument)?;
                let value = map.codec.value(value).map_err(Error::InvalidArgument)?;
                map.raw.set(&key, &value).map_err(self.failed("write"))
            }
            Role::Data => {
                let global = self.variable(key)?;
                let bytes = self.object.encode(global.shape, value);
                let bytes =
                    bytes.map_err(|error| Error::InvalidArgument(error.within(key).to_string()))?;
                let section = DataSection::open(self.id).map_err(self.failed("open"))?;
                section.write(global.offset as usize, &bytes).map_err(self.failed("write"))
            }
            Role::ReadOnlyData => Err(Error::Refused(format!(
                "{key} is a constant\n  set it under [globals] in the drop-in"
            ))),
        }
    }

    pub fn delete(self, key: &str) -> Result<(), Error> {
        if self.map.role != Role::Declared {
            return Err(Error::Refused(format!("{key} is a variable, and cannot be deleted")));
        }
        let map = self.open()?;
        let deleted =
            map.raw.delete(&map.codec.key(&parse_value(key)).map_err(Error::InvalidArgument)?);
        deleted.map_err(self.failed("write"))?.then_some(()).ok_or_else(|| self.no_entry(key))
    }

    fn open(&self) -> Result<TypedMap<'_>, Error> {
        TypedMap::open(self.id, self.object, self.map).map_err(self.failed("open"))
    }

    fn variable(&self, name: &str) -> Result<&Global, Error> {
        self.object
            .global(name)
            .filter(|global| global.map == self.map.name)
            .ok_or_else(|| self.no_entry(name))
    }

    fn no_entry(&self, key: &str) -> Error {
        Error::NoSuchEntry(format!("map {} has no entry {key}", self.map.name))
    }

    fn failed(&self, action: &str) -> impl Fn(io::Error) -> Error {
        move |error| Error::Failed(format!("cannot {action} map {}: {error}", self.map.name))
    }
}
