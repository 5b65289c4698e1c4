from arena.storage.database import now as now
