"""safetensors and NumPy's files, judged by their own libraries."""

import json
import struct
import zipfile

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

from tests.support import error_of, tfkeep, tfkeep_json
from tests.support.checkpoints import bits, damage, load, one_of_each_dtype, save

NATIVE = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NATIVE += ["float16", "float32", "float64", "complex64"]
