"""Jobs on Ray Tune. The only importer of Ray; it knows no study and no fold."""
