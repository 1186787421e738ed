"""Reads a dylib as macOS's loader would, and writes its image as assembly that a Linux program can be linked with."""

import hashlib
import re
import struct

SEGMENT, SIGNATURE = 0x19, 0x1D
TRANSLATED = {"sysctlbyname", "pthread_sigmask", "open", "__bzero", "dyld_stub_binder"}


def commands(dylib, wanted):
    place = 32
    for _ in range(struct.unpack_from("<I", dylib, 16)[0]):
        kind, size = struct.unpack_from("<II", dylib, place)
        if kind == wanted:
            yield dylib[place + 8 : place + size]
        place += size


def image_of(dylib):
    image = bytearray()
    for command in commands(dylib, SEGMENT):
        address, size, offset, file_size = struct.unpack_from("<4Q", command, 16)
        image = image.ljust(address, b"\0") + dylib[offset : offset + file_size].ljust(size, b"\0")
    return image


def name_on_linux(symbol):
    name = symbol.removeprefix("_")
    return f"macos_{name}" if name in TRANSLATED else name


def as_assembly(hone, path):
    """Pointers within the image, and to imports, become relocations. Exports become symbols."""

    def listed(flag, pattern):
        return re.findall(pattern, hone.shell("llvm-objdump-19", "--macho", flag, path).stdout, re.MULTILINE)

    image = image_of(path.read_bytes())
    (raw := path.with_suffix(".image")).write_bytes(image)
    pointers = {}
    for address in listed("--rebase", r"^__\S+ +\S+ +0x(\w+)"):
        pointers[int(address, 16)] = f"image + {struct.unpack_from('<Q', image, int(address, 16))[0]}"
    for flag in ("--bind", "--lazy-bind"):
        for address, symbol in listed(flag, r"^__\S+ +\S+ +0x(\w+) .*libSystem +(\S+)$"):
            pointers[int(address, 16)] = name_on_linux(symbol)
    lines, done = ['.section .note.GNU-stack, ""', '.section .image, "awx"', ".balign 16384", "image:"], 0
    for address, value in sorted(pointers.items()):
        lines += [f'.incbin "{raw}", {done}, {address - done}'] * (address > done) + [f".quad {value}"]
        done = address + 8
    lines.append(f'.incbin "{raw}", {done}')
    for address, name in listed("--exports-trie", r"^0x(\w+) +_(\w+)"):
        lines += [f".globl {name}", f".set {name}, image + 0x{address}"]
    return "\n".join(lines) + "\n"


def check_signature(dylib):
    """It must be ad hoc, and have the digest of each page before it. Gives its identifier."""
    ((start, size),) = (struct.unpack("<II", command) for command in commands(dylib, SIGNATURE))
    assert start + size == len(dylib)
    directory = dylib[start + struct.unpack_from(">I", dylib, start + 16)[0] :]
    magic, _, _, flags, digests, identifier, _, pages, limit, _, kind, _, page_bits = struct.unpack_from(
        ">9I4B", directory
    )
    assert (magic, flags & 2, limit, kind) == (0xFADE0C02, 2, start, 2)
    signed = [dylib[offset : min(offset + (1 << page_bits), limit)] for offset in range(0, limit, 1 << page_bits)]
    assert directory[digests : digests + 32 * pages] == b"".join(hashlib.sha256(page).digest() for page in signed)
    return directory[identifier:].split(b"\0")[0].decode()
