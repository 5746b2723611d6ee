"""From outside the checkout, each way of getting the C++ library runs the main jobs."""

import re

import pytest

from tests.buckets.servers.web import WebServer
from tests.support import BIN, BUILD, ROOT, TESTDATA, shell, tfkeep_json

EXAMPLES = ROOT / "examples"
WITHOUT_OTHER_PARTS = " ".join(
    f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON"
    for name in ["Protobuf", "leveldb", "Snappy", "JPEG", "CLI11"]
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shell(f"cmake --install {BUILD} --prefix {folder}/first && mv {folder}/first {folder}/moved")
    return folder / "moved"


def build_project(folder, finding, programs, options=""):
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(user CXX)", finding]
    for name, target in programs.items():
        lines += [
            f"add_executable({name} {EXAMPLES}/{name}.cc)",
            f"target_link_libraries({name} tfkeep::{target})",
        ]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    shell(f"cmake -G Ninja -B build {options} && cmake --build build -j $(nproc)", cwd=folder)
    for name in programs:
        shell(f"build/{name}", cwd=folder)


def run_main_jobs(command, folder):
    script = f"""{command} ckpt ls {TESTDATA}/checkpoints/model
        {command} ckpt verify {TESTDATA}/weights/model.keras
        {command} records convert {EXAMPLES}/rooms.csv -o rooms.tfrecord
        {command} records show rooms.tfrecord
        {command} events ls runs
        {command} records count $0/rooms.tfrecord"""
    with WebServer(folder) as server:
        output = shell(script.replace("$0", server.url), cwd=folder).stdout
    assert "dense/kernel" in output and "Kitchen" in output and "train/loss" in output


def test_find_package(prefix, tmp_path):
    programs = {
        "log_scalars": "events",
        "save_checkpoints": "tfkeep",
        "write_and_parse_records": "records",
    }
    build_project(
        tmp_path, "find_package(tfkeep 0.1 REQUIRED)", programs, f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    run_main_jobs(prefix / "bin/tfkeep", tmp_path)
    headers = "".join(path.read_text() for path in (prefix / "include").rglob("*.h"))
    assert set(re.findall(r'#include [<"](\w+)/', headers)) == {"tfkeep"}


@pytest.mark.parametrize("way", ["find_package", "FetchContent"])
def test_events_alone_need_only_their_own_dependencies(way, prefix, tmp_path):
    commit = shell("git rev-parse HEAD", cwd=ROOT).stdout.strip()
    finding = {
        "find_package": "find_package(tfkeep REQUIRED COMPONENTS events)",
        "FetchContent": f"""include(FetchContent)
            set(TFKEEP_COMPONENTS events)
            FetchContent_Declare(tfkeep GIT_REPOSITORY file://{ROOT} GIT_TAG {commit})
            FetchContent_MakeAvailable(tfkeep)""",
    }
    build_project(
        tmp_path,
        finding[way],
        {"log_scalars": "events"},
        f"-DCMAKE_PREFIX_PATH={prefix} {WITHOUT_OTHER_PARTS}",
    )
    assert "train/loss" in shell(f"{BIN}/tfkeep events ls runs", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    "flags",
    [
        "PKG_CONFIG_PATH={prefix}/lib/pkgconfig pkg-config --cflags --libs tfkeep",
        "{prefix}/bin/tfkeep config --cflags --libs",
        f"{BIN}/tfkeep config --cflags --libs",
    ],
    ids=["pkg-config", "config", "config in the build folder"],
)
def test_compiler_flags(flags, prefix, tmp_path):
    (tmp_path / "main.cc").write_text(f"""
        #include <tfkeep/convert_records.h>
        #include <tfkeep/optimizers.h>
        #include <tfkeep/summary_writer.h>
        int main() {{
          const tfkeep::Tensor weight = tfkeep::Tensor::scalar(1.0F);
          tfkeep::optimizers::SGD sgd({{.learning_rate = 0.25}});
          sgd.apply_gradients({{weight.clone()}}, {{weight}});
          tfkeep::save_checkpoint("model", {{{{"w", weight}}}});
          tfkeep::convert_records({{"{EXAMPLES}/rooms.csv"}}, "rooms.tfrecord");
          tfkeep::SummaryWriter("runs").add_scalar("loss", 1, 0);
        }}""")
    shell(f"g++ main.cc $({flags.format(prefix=prefix)}) && ./a.out", cwd=tmp_path)
    assert tfkeep_json("ckpt", "show", tmp_path / "model", "w")["values"] == 0.75
    assert [part["kind"] for part in tfkeep_json("info", tmp_path)["parts"]] == [
        "checkpoint",
        "log",
        "dataset",
    ]


def test_the_debian_package(tmp_path):
    script = f"""cpack --config {BUILD}/CPackConfig.cmake -B . >&2
        dpkg-deb --extract tfkeep_*.deb root && dpkg-deb --field tfkeep_*.deb Depends
        {BIN}/log_scalars"""
    assert "libisal2" in shell(script, cwd=tmp_path).stdout
    run_main_jobs("root/usr/bin/tfkeep", tmp_path)
    assert (
        "complete " in (tmp_path / "root/usr/share/bash-completion/completions/tfkeep").read_text()
    )
    refused = shell(
        "! root/usr/bin/tfkeep records convert rooms.tfrecord -o rooms.parquet", cwd=tmp_path
    )
    assert "Parquet" in refused.stderr and "scripts/parquet" in refused.stderr


def test_config_reports_the_build():
    config = tfkeep_json("config", env={"TFKEEP_THREADS": "3"})
    version = re.search(r"project\(tfkeep VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert (config["version"], config["threads"]) == (version, 3)
    assert config["instruction_set"] in {"scalar", "NEON", "AVX2", "AVX-512"}
    assert config["cuda"] or not config["gpus"]


@pytest.mark.parametrize("way", ["find_package", "pkg-config"])
def test_a_program_links_hdf5_in_place_of_its_module(way, prefix, tmp_path):
    (tmp_path / "main.cc").write_text("""
        #include <tfkeep/tensor_files.h>
        int main(int, char** words) {
          return tfkeep::open_tensors(words[1])->read_all().size() == 2 ? 0 : 1;
        }""")
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        find_package(tfkeep REQUIRED COMPONENTS hdf5)
        add_executable(a.out main.cc)
        target_link_libraries(a.out tfkeep::train tfkeep::hdf5)""")
    flags = f"PKG_CONFIG_PATH={prefix}/lib/pkgconfig pkg-config --cflags --libs tfkeep-hdf5"
    building = {
        "find_package": f"cmake -G Ninja -DCMAKE_PREFIX_PATH={prefix} . && ninja",
        "pkg-config": f"g++ main.cc $({flags})",
    }
    model = TESTDATA / "weights/model.keras"
    shell(f"{building[way]}; TFKEEP_HDF5_MODULE=/nonexistent ./a.out {model}", cwd=tmp_path)


@pytest.mark.parametrize("way", ["find_package", "pkg-config"])
def test_a_program_links_buckets_in_place_of_their_module(way, prefix, tmp_path):
    (tmp_path / "main.cc").write_text("""
        #include <tfkeep/record_reader.h>
        #include <tfkeep/url.h>
        int main(int, char** words) {
          tfkeep::RecordReader reader(tfkeep::hide_secrets(words[1]));
          while (reader.next()) continue;
          return reader.count() == 4 ? 0 : 1;
        }""")
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        find_package(tfkeep REQUIRED COMPONENTS records buckets)
        add_executable(a.out main.cc)
        target_link_libraries(a.out tfkeep::records tfkeep::buckets)""")
    flags = f"PKG_CONFIG_PATH={prefix}/lib/pkgconfig pkg-config --cflags --libs tfkeep-buckets"
    building = {
        "find_package": f"cmake -G Ninja -DCMAKE_PREFIX_PATH={prefix} . && ninja",
        "pkg-config": f"g++ main.cc $({flags})",
    }
    with WebServer(tmp_path) as server:
        server.required_query = "key=7"
        script = f"""{building[way]}
            {BIN}/tfkeep records convert {EXAMPLES}/rooms.csv -o rooms.tfrecord
            TFKEEP_BUCKET_MODULE=/nonexistent ./a.out '{server.url}/rooms.tfrecord?key=7'"""
        shell(script, cwd=tmp_path)
        assert server.log
