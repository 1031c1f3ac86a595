"""The controller: one reconciler per kind, wired together in `main`.

To follow one application through the code, read `application_controller`, `attempt`, `monitor` and `completion`.
"""
