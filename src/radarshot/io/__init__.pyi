from .loading import load as load
from .loading import load_all as load_all
from .loading import load_batches as load_batches
from .loading import load_with_pool as load_with_pool
from .loading import recipe as recipe
from .readers.native_hdf5 import save as save
from .readers.pickles import as_arrays as as_arrays
