"""The one build setting that pyproject.toml cannot hold."""

from setuptools import setup

setup(cffi_modules=["compiler/run/native/build_jobs.py:builder"])
