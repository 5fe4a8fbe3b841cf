def open_records(*a): raise NotImplementedError
