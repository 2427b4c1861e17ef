# The output directory. Each case's latest result is a file, so that running
# some cases again leaves the others as they were. Quick runs keep their own
# files and never replace a full run's.
package Bench::Results;

use strict;
use warnings FATAL => 'all';

use File::Path qw(make_path);
use JSON::PP;

use Bench::Util qw(read_file write_file);

my $JSON = JSON::PP->new->canonical->pretty;

sub new
{
	my ($class, $settings) = @_;
	my $stem = "$settings->{output}/benchmark" . ($settings->{quick} ? '-quick' : q{});

	make_path($stem, { error => \my $errors });
	die "cannot write to $stem\n" if @$errors || !-w $stem;
	return bless { stem => $stem }, $class;
}

sub _path
{
	my ($self, $case, $extension) = @_;
	return "$self->{stem}/" . $case->name . ".$extension";
}

# The fields are rows, failure and environment.
sub store
{
	my ($self, $case, %fields) = @_;

	unlink $self->_path($case, 'log') if !$fields{failure};
	write_file($self->_path($case, 'json'),
		$JSON->encode({ name => $case->name, title => $case->title, %fields }));
	return;
}

sub store_log
{
	my ($self, $case) = @_;
	my $path = $self->_path($case, 'log');

	write_file($path, $case->server_logs);
	return $path;
}

sub load
{
	my ($self, @cases) = @_;
	return map { $JSON->decode(read_file($_)) }
	  grep { -e } map { $self->_path($_, 'json') } @cases;
}

sub write_report
{
	my ($self, $extension, $text) = @_;
	my $path = "$self->{stem}.$extension";

	write_file($path, $text);
	return $path;
}

1;
