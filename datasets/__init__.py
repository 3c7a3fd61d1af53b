"""Images, spikes, sounds and signals: from the forms in which users keep them to samples."""
