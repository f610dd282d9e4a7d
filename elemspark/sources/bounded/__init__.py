"""Files that are read whole into memory: workbooks, statistics packages' files, Arrow and archives."""
