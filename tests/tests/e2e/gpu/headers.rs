//! Holds each constant and layout that the recorder declares against NVIDIA's headers.

#[allow(dead_code)]
#[path = "../../../../preload/src/features/gpu/abi.rs"]
mod abi;

use super::{Cuda, both, cuda};
use tracker_tests::{Outcome, Run, Scratch};

const ONLY_IN_13: [&str; 2] = ["CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN", "CU_MEM_ALLOCATION_TYPE_MANAGED"];
const LAST_CALL_IN_12: u32 = 779;

fn member(of: &str, name: &str, offset: usize, size: usize) -> String {
    format!("offsetof({of}, {name}) == {offset} && sizeof((({of} *)0)->{name}) == {size}")
}

/// As expressions in C.
fn claims(major: u32) -> Vec<String> {
    let constants = abi::CONSTANT_CLAIMS.iter().filter(|(name, _)| major > 12 || !ONLY_IN_13.contains(name));
    let mut claims: Vec<_> = constants.map(|(name, value)| format!("{name} == {value}")).collect();
    for &(names, size, members) in abi::LAYOUT_CLAIMS {
        for name in names.split(' ') {
            claims.extend(size.map(|size| format!("sizeof({name}) == {size}")));
            claims.extend(members.iter().map(|&(field, offset, size)| member(name, field, offset, size)));
        }
    }
    for &(functions, arguments) in abi::CALL_CLAIMS {
        for (function, id) in functions.iter().filter(|(_, id)| major > 12 || *id <= LAST_CALL_IN_12) {
            claims.push(format!("CUPTI_DRIVER_TRACE_CBID_{function} == {id}"));
            let (of, arguments) = (format!("{function}_params"), arguments.iter().enumerate());
            claims.extend(arguments.map(|(position, &(name, size))| member(&of, name, 8 * position, size)));
        }
    }
    claims
}

fn compile(cuda: &Cuda, claims: &[String]) -> Outcome {
    let scratch = Scratch::empty();
    let assertions = claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n"));
    scratch.write("claims.c", format!("#include <cupti.h>\n#include <stddef.h>\n{}", String::from_iter(assertions)));
    cuda.make("assertions").arg(format!("SOURCE={}", scratch.join("claims.c").display())).run()
}

#[test]
fn every_declaration_agrees_with_cuda_12_and_13() {
    for cuda in both() {
        let mut claims = claims(cuda.major);
        claims.push(format!("CUDA_VERSION / 1000 == {0} && CUDART_VERSION / 1000 == {0}", cuda.major));
        compile(cuda, &claims).succeeded();
    }
    let wrong = compile(cuda(13), &[member("CUpti_CallbackData", "context", 48, 8)]);
    assert!(wrong.stderr.contains("static assertion failed"), "{wrong:?}");
}
