"""A study: read its file, plan its folders, train what is missing, and write one report."""
