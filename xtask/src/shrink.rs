//! Makes the browser's module a smaller download than the linker does.

use std::collections::HashMap;
use std::convert::Infallible;

use anyhow::{Result, ensure};
use walrus::{FunctionKind, Module};
use wasm_encoder::reencode::{Error, Reencode};
use wasm_encoder::{CodeSection, FunctionSection};
use wasmparser::{CodeSectionReader, CustomSectionReader, FunctionSectionReader, KnownCustom, Name, Parser, Payload};

/// The crates of burn's stock GPU kernels. They are linked along with the CPU's operations, and Ocellus launches none.
const STOCK: [&str; 3] = ["burn_cubecl::", "cubecl_std::", "cubek_"];

/// A function with fewer instructions may equal one that is needed.
const DISTINCT_SIZE: u64 = 32;

/// Whether a function is linked and never runs: it builds a stock kernel, or reads cubecl's IR from text.
///
/// The compiler merges functions that have equal code, and keeps one name. So only those go by name that no other can be like,
/// and what they call goes only if nothing else calls it.
fn is_never_run(name: &str, size: u64) -> bool {
    let path = without_hash(name);
    let is_stock = |path: &str| STOCK.iter().any(|start| path.trim_start_matches('<').starts_with(start));
    let builds = path.ends_with(">::define") || path.contains("::__expand") || path.contains("::expand");
    let launches = path.starts_with("cubek_") && path.rsplit("::").next().is_some_and(|it| it.starts_with("launch"));
    let parses = path.ends_with(" as pliron::parsable::Parsable>::parse") || path.contains(" as combine::parser::");
    size >= DISTINCT_SIZE && ((builds && is_stock(path)) || launches || parses)
}

fn without_hash(name: &str) -> &str {
    name.rsplit_once("::h").filter(|(_, hash)| u64::from_str_radix(hash, 16).is_ok()).map_or(name, |(path, _)| path)
}

/// Puts a trap in the place of each function that [is never run](is_never_run), and drops what only they reach.
pub fn prune(module: &mut Module) -> Result<()> {
    let mut count = 0;
    for function in module.funcs.iter_mut() {
        if let (Some(name), FunctionKind::Local(code)) = (&function.name, &mut function.kind)
            && is_never_run(name, code.size())
        {
            let mut body = code.builder_mut().func_body();
            body.instrs_mut().clear();
            body.unreachable();
            count += 1;
        }
    }
    ensure!(count > 0, "the module has none of the functions that are to be pruned; have their names changed?");
    walrus::passes::gc::run(module);
    Ok(())
}

/// Orders the functions by name, and drops the names. Like functions then lie within the 32 KiB that gzip looks back.
pub fn reorder(module: &[u8]) -> Result<Vec<u8>> {
    let (mut names, mut imported, mut own) = (HashMap::new(), 0, 0);
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    imported += u32::from(matches!(import?.ty, wasmparser::TypeRef::Func(_)));
                }
            }
            Payload::FunctionSection(functions) => own = functions.count(),
            Payload::CustomSection(section) => names.extend(function_names(&section)?),
            _ => {}
        }
    }
    let mut order: Vec<u32> = (0..own).collect();
    order.sort_by_cached_key(|index| names.get(&(imported + index)).map(|name| without_hash(name)));
    let mut places: Vec<u32> = (0..imported + own).collect();
    (imported..).zip(&order).for_each(|(place, index)| places[(imported + index) as usize] = place);

    let mut output = wasm_encoder::Module::new();
    Reordering { order, places }.parse_core_module(&mut output, Parser::new(0), module)?;
    Ok(output.finish())
}

fn function_names<'a>(section: &CustomSectionReader<'a>) -> Result<Vec<(u32, &'a str)>> {
    let KnownCustom::Name(parts) = section.as_known() else { return Ok(Vec::new()) };
    for part in parts {
        if let Name::Function(names) = part? {
            return names.into_iter().map(|naming| Ok(naming.map(|it| (it.index, it.name))?)).collect();
        }
    }
    Ok(Vec::new())
}

struct Reordering {
    /// The module's own functions, in their new order.
    order: Vec<u32>,
    /// The new index of each function, imported ones too.
    places: Vec<u32>,
}

impl Reencode for Reordering {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> Result<u32, Error> {
        Ok(self.places[index as usize])
    }

    fn parse_function_section(
        &mut self,
        out: &mut FunctionSection,
        section: FunctionSectionReader,
    ) -> Result<(), Error> {
        let types: Vec<u32> = section.into_iter().collect::<Result<_, _>>()?;
        for &index in &self.order {
            out.function(types[index as usize]);
        }
        Ok(())
    }

    fn parse_code_section(&mut self, out: &mut CodeSection, section: CodeSectionReader) -> Result<(), Error> {
        let bodies: Vec<_> = section.into_iter().collect::<Result<_, _>>()?;
        self.order
            .clone()
            .into_iter()
            .try_for_each(|index| self.parse_function_body(out, bodies[index as usize].clone()))
    }

    fn parse_custom_section(&mut self, _: &mut wasm_encoder::Module, _: CustomSectionReader) -> Result<(), Error> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::is_never_run;

    #[test]
    fn only_what_no_needed_function_can_equal_goes_by_name() {
        let goes = |path: &str, size| is_never_run(&format!("{path}::h0123456789abcdef"), size);
        assert!(goes("<cubek_matmul::Entry<E> as cubecl_runtime::CubeKernel>::define", 500));
        assert!(goes("<cubecl_ir::AddOp as pliron::parsable::Parsable>::parse", 500));
        assert!(goes("cubecl_std::View<E>::__expand_read_method", 500));
        assert!(!goes("cubecl_std::View<E>::__expand_read_method", 5));
        assert!(!goes("<ocellus_shaders::Entry<E> as cubecl_runtime::CubeKernel>::define", 500));
        assert!(!goes("<cubek_matmul::Config as core::clone::Clone>::clone", 500));
        assert!(!goes("core::ptr::drop_in_place<cubek_matmul::expand::Config>", 500));
    }
}
