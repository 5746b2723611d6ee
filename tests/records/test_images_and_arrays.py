import gzip
import struct

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from tests.records.helpers import convert, f32, refusal, same
from tests.support import tfkeep, tfkeep_json


@pytest.fixture
def photos(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    for name, mode in {"cat/a.jpg": "RGB", "cat/b.PNG": "RGBA", "dog/c.jpeg": "L"}.items():
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise).convert(mode).save(tmp_path / "photos" / name)
    (tmp_path / "photos" / "README.txt").write_text("notes")
    (tmp_path / "photos" / "cat" / ".DS_Store").write_text("x")
    return tmp_path / "photos"


def test_a_folder_gives_labelled_images_and_a_label_map(tf, tmp_path, photos):
    found, report = convert(tf, tmp_path, photos)
    labels = [row["image/class/label"] + row["image/class/text"] for row in found]
    assert labels == [[0, b"cat"], [0, b"cat"], [1, b"dog"]]
    assert [row["image/format"] for row in found] == [[b"JPEG"], [b"PNG"], [b"JPEG"]]
    for row in found:
        assert row["image/encoded"] == [(photos / row["image/filename"][0].decode()).read_bytes()]
        shape = row["image/height"] + row["image/width"] + row["image/channels"]
        assert list(tf.io.decode_image(row["image/encoded"][0]).shape) == shape
    assert (tmp_path / "out.labels.txt").read_text() == "0:cat\n1:dog\n"
    assert "README.txt" in report["notices"][0]
    assert "<JPEG image, 40x30, 3 channels" in tfkeep("records", "show", tmp_path / "out").stdout


@pytest.mark.parametrize("name", ["cat/a.jpg", "cat/b.PNG"])
@pytest.mark.parametrize("kept", [0, -200, -2])
def test_a_cut_image_is_found_by_decoding(tf, tmp_path, photos, name, kept):
    (photos / name).write_bytes((photos / name).read_bytes()[:kept])
    assert name in refusal(tmp_path, photos)
    found, report = convert(tf, tmp_path, photos, "--skip-bad-rows")
    assert (len(found), report["skipped_rows"]) == (2, 1)


def test_no_jpeg_that_tensorflow_refuses_is_accepted(tf, tmp_path):
    rng = np.random.default_rng(0)
    smooth = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).resize((333, 250))
    noise = Image.fromarray(rng.integers(0, 256, (90, 120, 3), np.uint8))
    ways = [
        (smooth, {"quality": 80}),
        (smooth, {"optimize": True, "subsampling": 1, "restart_marker_blocks": 7}),
        (smooth.convert("CMYK"), {}),
        (smooth, {"progressive": True}),
        (noise, {"quality": 100, "subsampling": 0}),
        (noise.convert("L"), {"quality": 98, "optimize": True}),
    ]
    (folder := tmp_path / "photos").mkdir()
    for way, (image, options) in enumerate(ways):
        image.save(folder / f"{way}.jpg", **options)
        sound = (folder / f"{way}.jpg").read_bytes()
        for number in range(60):
            damaged = bytearray(sound)
            at = rng.integers(700 if number % 3 == 0 else len(sound))
            damaged[at : at + (1 if number % 4 else 300)] = [damaged[at] ^ 1 << rng.integers(8)]
            (folder / f"{way}-{number}.jpg").write_bytes(damaged)
    found, report = convert(tf, tmp_path, folder, "--skip-bad-rows")
    assert {row["image/filename"][0] for row in found} > {b"%d.jpg" % way for way in range(6)}
    assert report["skipped_rows"] > 90
    for row in found:
        tf.io.decode_jpeg(row["image/encoded"][0])


def test_the_stored_shape_is_the_one_that_tensorflow_decodes(tf, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    Image.new("CMYK", (6, 4)).save(folder / "cmyk.jpg")
    for mode, colour in {"1": 0, "L": 3, "I;16": 3, "RGB": (1, 2, 3), "P": 0}.items():
        Image.new(mode, (6, 4)).save(folder / f"{mode}.png", transparency=colour)
    texts = PngImagePlugin.PngInfo()
    for number in range(1200):
        texts.add_text(f"key{number}", "text")
    Image.new("LA", (6, 4)).save(folder / "texts.png", pnginfo=texts)
    found, _ = convert(tf, tmp_path, folder)
    assert len(found) == 7
    for row in found:
        shape = row["image/height"] + row["image/width"] + row["image/channels"]
        assert list(tf.io.decode_image(row["image/encoded"][0]).shape) == shape


def test_a_column_can_name_images(tf, tmp_path, photos):
    table = "file,age\ndog/c.jpeg,3\n,4\n"
    found, _ = convert(
        tf, tmp_path, table, "--image-column", "file", "--image-root", photos, "--drop", "file"
    )
    assert found[0]["image/encoded"] == [(photos / "dog/c.jpeg").read_bytes()]
    assert (found[0]["age"], found[1]) == ([3], {"age": [4]})
    assert "dog/c.jpeg: cannot open" in refusal(tmp_path, table, "--image-column", "file")


def test_extract_gives_the_files_back_and_no_name_leads_outside(tf, tmp_path, photos):
    convert(
        tf,
        tmp_path,
        "file,name\nphotos/cat/a.jpg,../../x\nphotos/cat/b.PNG,\n",
        "--image-column",
        "file",
    )
    arguments = [
        "records",
        "extract",
        tmp_path / "out",
        "-o",
        tmp_path / "files",
        "--name-from",
        "name",
    ]
    assert tfkeep_json(*arguments) == {"files": 2}
    assert {path.name: path.read_bytes() for path in (tmp_path / "files").iterdir()} == {
        "00000-______x.jpg": (photos / "cat/a.jpg").read_bytes(),
        "00001.png": (photos / "cat/b.PNG").read_bytes(),
    }
    tfkeep(*arguments, status=2)


def test_arrays_become_columns(tf, tmp_path):
    x = np.random.default_rng(0).normal(size=(3000, 5, 6))
    y, names = np.arange(3000, dtype=">i2"), np.array(["é", "bb"] * 1500)
    expected = [
        {"x": [f32(v) for v in x[i].flat], "y": [i], "names": [names[i].encode()]}
        for i in range(3000)
    ]
    np.savez_compressed(tmp_path / "all.npz", x=np.asfortranarray(x), y=y, names=names)
    found, report = convert(tf, tmp_path, tmp_path / "all.npz")
    same(found, expected)
    assert "shape [5, 6]" in report["notices"][0]
    for name, array in {"x": x, "y": y, "names": names}.items():
        np.save(tmp_path / f"{name}.npy", array)
    same(convert(tf, tmp_path, tmp_path / "*.npy")[0], expected)


def test_arrays_of_different_lengths_must_be_chosen(tf, tmp_path):
    np.savez(tmp_path / "a.npz", test=np.zeros(2), train=np.array([True, False, True]))
    assert "--select" in refusal(tmp_path, tmp_path / "a.npz")
    found, _ = convert(tf, tmp_path, tmp_path / "a.npz", "--select", "train")
    same(found, [{"train": [1]}, {"train": [0]}, {"train": [1]}])


def test_mnist_files(tf, tmp_path):
    images = struct.pack(">4I", 0x803, 2, 2, 3) + bytes(range(244, 256))
    (tmp_path / "labels").write_bytes(struct.pack(">2I", 0x801, 2) + bytes([7, 9]))
    same(
        convert(tf, tmp_path, gzip.compress(images), tmp_path / "labels")[0],
        [
            {"image": list(range(244, 250)), "label": [7]},
            {"image": list(range(250, 256)), "label": [9]},
        ],
    )
    assert convert(tf, tmp_path, images, "--type", "image=bytes")[0][1] == {"image": [images[-6:]]}
    assert "the file ends" in refusal(tmp_path, images[:-1])
    assert "goes on after" in refusal(tmp_path, images + b"x")
