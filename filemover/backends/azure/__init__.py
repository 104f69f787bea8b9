"""Azure Blob Storage."""

from filemover.backends.azure.options import AzureOptions
from filemover.backends.base import Store


class AzureConnection(AzureOptions):
    """One container of a storage account."""

    def connect(self) -> Store:
        # Azure's library is slow to import, and reading a rules file does not need it.
        from filemover.backends.azure.container import Container
        from filemover.backends.azure.store import AzureStore

        return AzureStore(Container(self))
