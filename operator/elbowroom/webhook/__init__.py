"""The admission webhook: answers from watch caches and writes nothing."""
