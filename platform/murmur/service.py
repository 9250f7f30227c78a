"""What lives as long as a process does: the store, the settings, the tools and two caches."""

from murmur.inbox.meter import MessageMeter
from murmur.settings import Settings
from murmur.storage.store import Store
from murmur.tools.registry import Registry
from murmur.upgrades.releases import ReleaseFeed


class Service:
    def __init__(self, store: Store, settings: Settings, registry: Registry) -> None:
        self.store = store
        self.settings = settings
        self.registry = registry
        self.meter = MessageMeter(settings, store.clock)
        self.releases = ReleaseFeed(settings.release_url, store.clock)
