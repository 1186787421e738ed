"""How `hone quantize` reads samples, seen through a model that shows its input."""

import numpy as np
import onnx
import pytest
from models import Onnx, values
from PIL import ExifTags, Image, ImageOps
from quantizing import parameters

F32 = np.float32
LIMITS = (0, 255)


def ranges_seen(hone, shape, data, *flags, parts=1, axis=1):
    """The lowest and highest value, with 0, of each of `parts` slices of the input; and the report."""
    model = Onnx()
    slices = model.op("Split", model.input(values(F32, *shape)), axis=axis, outputs=parts)
    flat = [model.op("Flatten", model.op("Neg", model.op("Neg", x))) for x in ([slices] if parts == 1 else slices)]
    model.op("Sum", *[model.op("MatMul", x, values(F32, int(np.prod(shape[1:])) // parts, 1)) for x in flat])
    name = hone.save(model.bytes())
    report = hone.json("quantize", name, "--data", data, "--method", "minmax", "-o", "int8.onnx", *flags)
    found = parameters(onnx.load(hone.folder / "int8.onnx"), "Gemm", 0)
    return np.array([(np.array(LIMITS) - int(zero)) * scale for _, scale, zero in found]), report


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f2", "u1", "<i8"])
@pytest.mark.parametrize("shape", [(9, 4, 5), (9, 1, 1, 4, 5), (4, 5)])
def test_stacks_of_any_type(hone, dtype, shape):
    np.save(hone.folder / "x.npy", np.arange(np.prod(shape)).reshape(shape).astype(dtype))
    ranges, report = ranges_seen(hone, (1, 1, 4, 5), "x.npy")
    assert report["samples"] == np.prod(shape) // 20
    np.testing.assert_allclose(ranges, [[0, np.prod(shape) - 1]], rtol=1e-6)


def test_a_folder_of_arrays_in_order(hone):
    (hone.folder / "data/b").mkdir(parents=True)
    for name, top in {"a.NPY": 1, "b/1.npy": 2, "c.npy": 3}.items():
        with open(hone.folder / "data" / name, "wb") as file:
            np.save(file, np.full((2, 6), top, F32))
    ranges, report = ranges_seen(hone, (1, 6), "data", "--samples", 3)
    assert report["samples"] == 3 and ranges[0, 1] == pytest.approx(2)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_feeds_several_inputs(hone, save):
    model = Onnx()
    model.op(
        "Add", *[model.op("MatMul", model.input(values(F32, 1, size)), values(F32, size, 2)) for size in (3, 90_000)]
    )
    name = hone.save(model.bytes())
    save(hone.folder / "x.npz", x1=np.full((5, 90_000), 2, F32), x0=np.full((5, 3), 7, F32), names=np.array(["unused"]))
    assert hone.json("quantize", name, "--data", "x.npz", "--method", "minmax", "-o", "int8.onnx")["samples"] == 5
    scales = [scale * 255 for _, scale, _ in parameters(onnx.load(hone.folder / "int8.onnx"), "Gemm", 0)]
    assert scales == pytest.approx([7, 2])
    for arrays, complaint in (
        ({"x0": np.ones(3)}, "no array for input 'x1'"),
        ({"x0": np.ones((2, 3)), "x1": np.ones(90_000)}, "2 samples"),
    ):
        save(hone.folder / "x.npz", **arrays)
        assert complaint in hone.refusal("quantize", name, "--data", "x.npz", "-o", "int8.onnx")


@pytest.mark.parametrize(("shape", "axis"), [((1, 3, 8, 6), 1), ((1, 8, 6, 3), 3)])
def test_pictures_of_every_kind(hone, shape, axis):
    data = hone.folder / "data"
    (data / ".hidden").mkdir(parents=True)
    Image.new("RGB", (30, 20), (200, 10, 10)).save(data / "red.BMP")
    Image.new("RGBA", (5, 4), (10, 150, 10, 0)).save(data / "clear green.png")
    Image.new("L", (64, 64), 100).save(data / "grey.JPEG")
    Image.new("RGB", (9, 9), (40, 40, 40)).convert("P").save(data / "palette.png")
    for stray in ("notes.txt", "._red.jpg", ".hidden/x.png"):
        (data / stray).write_text("no picture")
    ranges, report = ranges_seen(hone, shape, "data", parts=3, axis=axis)
    assert report["samples"] == 4
    np.testing.assert_allclose(ranges[:, 1], [200, 150, 100], atol=1)
    flags = ("--channel-order", "bgr", "--mean", "20,0,-50", "--std", "2,1,10")
    np.testing.assert_allclose(
        ranges_seen(hone, shape, "data", *flags, parts=3, axis=axis)[0], [[-5, 40], [0, 150], [0, 25]], atol=1
    )
    (data / "broken.jpg").write_text("no picture")
    assert "broken.jpg: the picture cannot be decoded" in hone.refusal("quantize", "model", "--data", "data", "-o", "x")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_its_camera_says(hone, orientation):
    quarters = np.kron(np.uint8([[40, 100], [160, 220]]), np.ones((32, 48), np.uint8))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(quarters).save(hone.folder / "photo.jpg", exif=exif)
    ImageOps.exif_transpose(Image.open(hone.folder / "photo.jpg")).save(hone.folder / "upright.png")
    for axis in (1, 2):
        seen = [ranges_seen(hone, (1, 8, 8, 1), name, parts=2, axis=axis)[0] for name in ("photo.jpg", "upright.png")]
        np.testing.assert_allclose(*seen, atol=2)


@pytest.mark.parametrize(("how", "brightest"), [("stretch", 250), ("crop", 120), ("32", 30)])
def test_resizing_keeps_the_centre(hone, how, brightest):
    picture = np.full((80, 200), 250, np.uint8)
    picture[:, 50:150] = 120
    picture[20:60, 80:120] = 30
    Image.fromarray(picture).save(hone.folder / "x.png")
    assert ranges_seen(hone, (1, 8, 8, 1), "x.png", "--resize", how)[0][0, 1] == pytest.approx(brightest, abs=1)


@pytest.mark.parametrize(
    ("array", "cut", "complaint"),
    [
        (np.array([[1] * 6, [1] * 5 + [np.nan]]), 0, "x.npy, sample 1: there is a NaN for input 'x0'"),
        (np.full(6, 1e300), 0, "an infinity"),
        (np.ones((6, 2)), 0, "6x2 is no stack of samples for input 'x0'"),
        (np.ones((3, 6)), 9, "sample 2: the file is truncated"),
        (np.ones((0, 6)), 0, "no samples"),
        (np.ones(6, complex), 0, "astype"),
        (np.ones((6, 2)).T, 0, "Fortran"),
    ],
)
def test_bad_samples_are_named(hone, array, cut, complaint):
    model = Onnx()
    model.op("MatMul", model.input(values(F32, 1, 6)), values(F32, 6, 2))
    np.save(hone.folder / "x.npy", array)
    hone.save((hone.folder / "x.npy").read_bytes()[: -cut or None], "x.npy")
    assert complaint in hone.refusal("quantize", hone.save(model.bytes()), "--data", "x.npy", "-o", "int8.onnx")
    assert not (hone.folder / "int8.onnx").exists()
