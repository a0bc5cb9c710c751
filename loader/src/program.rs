//! Loads a relocated program, whichever loader relocated it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use bpf::ProgramDefinition;
use bpfapp_object::Operations;
use libbpf_sys as c;

use crate::blueprint::{Blueprint, is_module_call};
use crate::btf::Btf;
use crate::{Cause, Error, ProgramLoad, Subject, alone, cgroup_test, verifier};

pub struct LoadedProgram {
    pub program: OwnedFd,
    /// If the request asked for one.
    pub blueprint: Option<Blueprint>,
    /// The struct_ops map, filled and not yet registered.
    pub table: Option<OwnedFd>,
}

/// Where the members of a struct_ops table go in its map's value.
pub type Layout = BTreeMap<String, usize>;

/// Finds what programs name in the kernel, whose BTF it parses at the first need.
#[derive(Default)]
pub struct Kernel(OnceCell<Btf>);

impl Kernel {
    /// Fills in the target and the modules of `definition`, and loads it.
    pub fn load(
        &self,
        wanted: &ProgramLoad,
        section: &str,
        definition: ProgramDefinition,
    ) -> Result<LoadedProgram, Error> {
        let subject = wanted.subject();
        let no_module = |error| subject.cannot("find a module that it uses", error);
        let (target, target_module) = self.target(wanted, section, &definition)?;
        let target_module = target_module.map(bpf::btf_by_id);
        let target_module = target_module.transpose().map_err(no_module)?;

        let modules = self.called_modules(&definition).map_err(no_module)?;
        let (mut open, mut by_offset) = (Vec::new(), Vec::new());
        for (&offset, &id) in &modules {
            let module = bpf::btf_by_id(id).map_err(no_module)?;
            by_offset.resize(offset.unsigned_abs().into(), 0);
            by_offset.push(module.as_raw_fd());
            open.push(module);
        }

        let tested = wanted.tests_cgroup.then(|| cgroup_test::put_before(&definition));
        let definition = match &tested {
            Some(cgroup_test::Tested { code, functions, lines }) => {
                ProgramDefinition { code, functions, lines, ..definition }
            }
            None => definition,
        };
        let definition = ProgramDefinition {
            target: (target, target_module.as_ref().map(AsFd::as_fd)),
            modules: &by_offset,
            ..definition
        };
        let linked = wanted.proceed_on.as_ref().map(|it| alone::load(&subject, &definition, it));
        let (program, proceeds_on) = match linked.transpose()?.flatten() {
            Some(program) => (program, wanted.proceed_on.clone()),
            None => (verifier::load(&subject, &definition)?, None),
        };
        let blueprint = (wanted.companion.is_some())
            .then(|| Blueprint::capture(&definition, modules, program.as_fd(), proceeds_on))
            .transpose()
            .map_err(|error| subject.cannot("record its blueprint", error))?;
        Ok(LoadedProgram { program, blueprint, table: None })
    }

    pub fn layout_of(&self, subject: &Subject, table: &Operations) -> Result<Layout, Error> {
        let layout = |btf: &Btf| {
            let members = |name: &str| btf.members(btf.find(name, c::BTF_KIND_STRUCT)?);
            let start = *members(&format!("bpf_struct_ops_{}", table.type_name))?.get("data")?;
            Some(
                members(&table.type_name)?
                    .into_iter()
                    .map(|(name, at)| (name, start + at))
                    .collect(),
            )
        };
        let kernel = self.btf().map_err(|error| subject.cannot("read the kernel's BTF", error))?;
        let layout = layout(kernel).or_else(|| Some(kernel.find_in_modules(layout)?.1));
        let layout = layout.ok_or_else(|| subject.no_target(&table.type_name))?;
        if kernel.find("bpf_struct_ops_link_create", c::BTF_KIND_FUNC).is_none() {
            let message = "this kernel cannot link struct_ops; it takes Linux 6.4";
            return Err(Error { cause: Cause::NoTarget, ..subject.refused(message) });
        }
        Ok(layout)
    }

    fn btf(&self) -> io::Result<&Btf> {
        match self.0.get() {
            Some(btf) => Ok(btf),
            None => Btf::kernel().map(|btf| self.0.get_or_init(|| btf)),
        }
    }

    /// The id of the type that the program attaches to, or zero, and of its module's BTF.
    fn target(
        &self,
        wanted: &ProgramLoad,
        section: &str,
        definition: &ProgramDefinition,
    ) -> Result<(u32, Option<u32>), Error> {
        let (prefix, kind) = match (definition.program_type, definition.attach_type) {
            (c::BPF_PROG_TYPE_TRACING, c::BPF_TRACE_RAW_TP) => ("btf_trace_", c::BTF_KIND_TYPEDEF),
            (c::BPF_PROG_TYPE_TRACING, c::BPF_TRACE_ITER) => ("bpf_iter_", c::BTF_KIND_FUNC),
            (c::BPF_PROG_TYPE_TRACING, _) => ("", c::BTF_KIND_FUNC),
            (c::BPF_PROG_TYPE_LSM, _) => ("bpf_lsm_", c::BTF_KIND_FUNC),
            (c::BPF_PROG_TYPE_STRUCT_OPS, _) => ("", c::BTF_KIND_STRUCT),
            _ => return Ok((0, None)),
        };
        let subject = wanted.subject();
        // The function may follow its module's name and a colon.
        let in_section = section.rsplit_once(['/', ':']).map(|(_, name)| name);
        let function = (wanted.function.as_deref().or(in_section))
            .ok_or_else(|| subject.refused("its section names no function; give its link one"))?;
        let kernel =
            (self.btf()).map_err(|error| subject.cannot("read the kernel's BTF", error))?;

        let name = format!("{prefix}{function}");
        if let Some(target) = kernel.find(&name, kind) {
            return Ok((target, None));
        }
        let (module, target) = kernel
            .find_in_modules(|module| module.find(&name, kind))
            .ok_or_else(|| subject.no_target(function))?;
        Ok((target, Some(module)))
    }

    /// The id of a module's BTF, by the offset field of the kfunc calls that go to it.
    ///
    /// libbpf hands out the offsets and does not say what they stand for. Each stands for the module
    /// in which every type id called with it is a function that the program declares.
    fn called_modules(&self, definition: &ProgramDefinition) -> io::Result<BTreeMap<i16, u32>> {
        let mut called = BTreeMap::<i16, Vec<u32>>::new();
        for call in definition.code.iter().filter(|i| is_module_call(i)) {
            let functions = called.entry(call.offset).or_default();
            functions.push(call.immediate as u32);
        }
        if called.is_empty() {
            return Ok(BTreeMap::new());
        }
        let own = definition.btf.map(bpf::btf_bytes).transpose()?;
        let is_declared = |name: &str| {
            let strings = own.iter().flat_map(|btf| btf.split(|&byte| byte == 0));
            let mut suffixes = strings.filter_map(|string| string.strip_prefix(name.as_bytes()));
            // A program may declare variants of a function, as `name___variant`.
            suffixes.any(|suffix| suffix.is_empty() || suffix.starts_with(b"___"))
        };
        let module_of = |(offset, ids): (i16, Vec<u32>)| {
            let found = self.btf()?.find_in_modules(|module| {
                let mut names = ids.iter().map(|&id| module.function_name(id));
                names.all(|name| name.is_some_and(is_declared)).then_some(())
            });
            Ok((offset, found.ok_or(io::ErrorKind::NotFound)?.0))
        };
        called.into_iter().map(module_of).collect()
    }
}
