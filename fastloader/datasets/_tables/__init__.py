"""Record datasets that another library reads: Parquet, Hugging Face, HDF5 and LMDB."""
