"""Our resource types, and slim views of other people's."""
