#!/usr/bin/env python3
"""Compiles the linked bitcode of a GPU image for x86-64, as a library that the executor runs.

Usage: retarget.py BITCODE IMAGE EXECUTOR FOLDER

The library goes into FOLDER, under the image's fingerprint. LLVM's x86 code generator ignores the
GPUs' address spaces, so little changes: intrinsics become calls into EXECUTOR, shared variables
move to a section of their own, and a table names the kernels and variables.
"""

import re
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

NAME = r'@(?:"[^"]+"|[\w.$-]+)'
# The most that a launch may ask for, and the executor's guard page.
DYNAMIC_SHARED_SIZE = (163 + 4) << 10
EM_AMDGPU = 224


def fingerprint(image):
    """The same sum as in image.cpp: over the name and bytes of each loaded section but the notes."""
    note, no_bits, loaded = 7, 8, 2
    (table,) = struct.unpack_from("<Q", image, 40)
    count, names = struct.unpack_from("<HH", image, 60)
    sections = [struct.unpack_from("<IIQQQQ", image, table + 64 * index) for index in range(count)]
    checksum = 1
    for name, kind, flags, _, start, size in sections:
        if flags & loaded and kind not in (note, no_bits):
            name += sections[names][4]
            checksum = zlib.adler32(image[name : image.index(0, name)], checksum)
            checksum = zlib.adler32(image[start : start + size], checksum)
    return checksum


def substitute(pattern, replacement, ir):
    return re.sub(pattern, replacement, ir, flags=re.MULTILINE)


def disassemble(bitcode, is_amd):
    """Also runs the passes of the GPU's code generator that settle an ABI."""
    passes = "expand-variadics,globaldce" + ("" if is_amd else ",nvptx-lower-ctor-dtor")
    options = ["-S", "--strip-debug", "--expand-variadics-override=lowering", f"-passes={passes}"]
    return subprocess.check_output(["opt-22", *options, bitcode], text=True)


def add_amd_phase_kernels(ir):
    """LLVM's own would walk `.init_array`, which the host's loader would run too."""
    for phase, array in ("init", "ctors"), ("fini", "dtors"):
        if line := re.search(rf"^@llvm\.global_{array} = .*", ir, re.MULTILINE):
            entries = re.findall(rf"i32 (\d+), ptr ({NAME})", line[0])
            entries.sort(key=lambda entry: int(entry[0]))
            calls = [f"call void {function}()\n" for _, function in entries]
            body = "".join(calls if phase == "init" else reversed(calls))
            ir += f"define amdgpu_kernel void @amdgcn.device.{phase}() {{\n{body}ret void\n}}\n"
    return ir


def rebase_amd_shared_offsets(ir):
    """AMD's tables hold shared addresses in 32 bits. Here they are offsets from the shared buffer."""
    entry = rf"i32 ptrtoint \((ptr addrspace\(3\) (?:{NAME}|getelementptr [^()]*\((?:[^()]|\(3\))*\))) to i32\)"
    base = "ptr addrspace(3) @sim_dynamic_shared"
    offset = rf"i32 trunc (i64 sub (i64 ptrtoint (\1 to i64), i64 ptrtoint ({base} to i64)) to i32)"
    ir = substitute(entry, offset, ir)
    return substitute(r"inttoptr (i32 %\S+) to ptr addrspace\(3\)", rf"getelementptr i8, {base}, \1", ir)


def gather_shared_variables(ir):
    """Each external shared array is another name for the block's dynamic shared memory."""
    ir = substitute(r", !absolute_symbol !\d+", "", ir)
    external = rf"^({NAME}) = external [\w ]*addrspace\(3\) global .*\n"
    for name in re.findall(external, ir, re.MULTILINE):
        ir = substitute(rf"{re.escape(name)}(?![\w.$-])", "@sim_dynamic_shared", ir)
    ir = substitute(external, "", ir)
    # The assembler can subtract two addresses only if they are in one section.
    ir += f"@sim_dynamic_shared = internal addrspace(3) global [{DYNAMIC_SHARED_SIZE} x i8] undef, align 64\n"
    variable = rf"^({NAME} = [\w ]*addrspace\(3\) global .*? (?:undef|poison|zeroinitializer))(, align \d+.*)?$"
    return substitute(variable, r'\1, section "gpu_shared"\2', ir)


def call_the_executor(ir, vendor):
    def declare(function):
        return "" if f"@llvm.{vendor}.{function}(" in ir else f"declare void @llvm.{vendor}.{function}()\n"

    if vendor == "amdgcn":
        ir += declare("wave.barrier")
        ir = substitute(r"^  fence .*", r"\g<0>\n  call void @llvm.amdgcn.wave.barrier()", ir)
    else:
        ir += declare("nanosleep") + declare("exit") + declare("membar.sys")
        ir = substitute(r"^  fence (?!syncscope).*", r"\g<0>\n  call void @llvm.nvvm.membar.sys()", ir)
        ir = substitute(r'asm sideeffect "(nanosleep|exit)[^"]*", "[^"]*"', r"@llvm.nvvm.\1", ir)
        for function in re.findall(r"^declare .*@(vprintf|malloc|free)\(", ir, re.MULTILINE):
            ir = substitute(rf"@{function}(?![\w.$-])", f"@llvm.nvvm.{function}", ir)
    ir = substitute(r"@llvm\.(trap|readsteadycounter)\b", rf"@llvm.{vendor}.\1", ir)
    ir = substitute(rf"@llvm\.({vendor}\.[\w.]+)(?=\()", lambda name: "@" + name[1].replace(".", "_"), ir)
    declaration = rf"^declare .*@{vendor}_.*"
    return substitute(declaration, lambda line: re.sub(" (immarg|dso_local|hidden)", "", line[0]), ir)


def add_tables(ir, warp_size):
    """Writes the `Program` of executor.hpp."""
    strings = []

    def string(name):
        text = name.strip('@"')
        strings.append(f'@sim_name.{len(strings)} = private constant [{len(text) + 1} x i8] c"{text}\\00"\n')
        return f"ptr @sim_name.{len(strings) - 1}"

    def table(name, row_type, rows):
        rows = [f"{row_type} {{ {row} }}" for row in rows] + [f"{row_type} zeroinitializer"]
        return f"@{name} = private constant [{len(rows)} x {row_type}] [{', '.join(rows)}]\n"

    def kernel_id(rest):
        node = re.search(r"!llvm\.amdgcn\.lds\.kernel\.id (!\d+)", rest)
        return re.search(rf"^{node[1]} = !{{i32 (\d+)}}", ir, re.MULTILINE)[1] if node else 0

    def plain(name, space):
        return f"ptr addrspacecast (ptr {space}{name} to ptr)" if space else f"ptr {name}"

    kernels = re.findall(rf"^define .*(?:ptx|amdgpu)_kernel void ({NAME})(.*)", ir, re.MULTILINE)
    kernels = [f"{string(name)}, ptr {name}, i64 {kernel_id(rest)}" for name, rest in kernels]
    # The host may write a variable that is constant to the device.
    visible = rf"^(?!@llvm\.)({NAME})( = (?!private|extern)[\w ]*?(addrspace\([14]\) )?(?:externally_initialized )?)(?:global|constant) "
    variables = [f"{string(name)}, {plain(name, space)}" for name, _, space in re.findall(visible, ir, re.MULTILINE)]
    ir = substitute(visible, r"\1\2global ", ir)
    dynamic = plain("@sim_dynamic_shared", "addrspace(3) ")
    return f"""{ir}{"".join(strings)}
{table("sim_kernels", "{ ptr, ptr, i64 }", kernels)}{table("sim_variables", "{ ptr, ptr }", variables)}
@__start_gpu_shared = external hidden global i8
@__stop_gpu_shared = external hidden global i8
@sim_program = constant {{ ptr, ptr, ptr, ptr, ptr, i64 }} {{ ptr @sim_kernels, ptr @sim_variables,
  ptr @__start_gpu_shared, {dynamic}, ptr @__stop_gpu_shared, i64 {warp_size} }}
"""


def forget_the_gpu(ir):
    ir = substitute(r"^(target |@llvm\.(global_[cd]tors|used|compiler\.used) ).*", "", ir)
    ir = substitute(r'(ptx|amdgpu)_kernel | syncscope\("[\w-]+"\)|, section "\.(init|fini)_array[^"]*"', "", ir)
    return substitute(r"^(attributes #\d+ =).*", r"\1 { nounwind }", ir)


def main(bitcode, image, executor, folder):
    image = Path(image).read_bytes()
    is_amd = struct.unpack_from("<H", image, 18)[0] == EM_AMDGPU
    ir = disassemble(bitcode, is_amd)
    if is_amd:
        ir = rebase_amd_shared_offsets(add_amd_phase_kernels(ir))
    ir = call_the_executor(gather_shared_variables(ir), "amdgcn" if is_amd else "nvvm")
    ir = forget_the_gpu(add_tables(ir, 64 if is_amd else 32))

    # The executor orders lanes by their return addresses, so it needs frames and the blocks' order.
    options = ["-O0", "--frame-pointer=all", "-mtriple=x86_64-linux-gnu", "-relocation-model=pic"]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        code, library = Path(scratch, "code.o"), Path(scratch, "code.so")
        subprocess.run(["llc-22", *options, "-filetype=obj", "-o", code], input=ir, text=True, check=True)
        link = ["cc", "-shared", "-nostartfiles", "-Wl,-Bsymbolic,-z,defs,--no-as-needed"]
        subprocess.run([*link, code, executor, "-lm", "-o", library], check=True)
        library.replace(Path(folder, f"{fingerprint(image)}.so"))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
