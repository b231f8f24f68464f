from .read import Table as Table
from .read import read_table as read_table
from .write import csv_bytes as csv_bytes
from .write import csv_chunks as csv_chunks
